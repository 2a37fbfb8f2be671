"""Text with a row on each line: plain, fastText, svmlight and ARFF. Also a folder of text files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from naively.base.errors import Message, NaivelyError, shown, warn
from naively.base.limits import MAX_CELL_BYTES, MAX_COLUMNS, MAX_FEATURES
from naively.base.types import Mask, Sparse, offsets_of, runs
from naively.io import opened
from naively.io.batch import Batch, in_groups
from naively.io.cells import from_numpy, from_utf8, spell
from naively.io.header import checked_names
from naively.io.opened import FIX_OR_SET_FORMAT, LABEL, OpenFile, utf8_name
from naively.io.stream import BLOCK_BYTES, CELLS_PER_BATCH, PAST_CELL_LIMIT, DecodedText, plain_name

# Text copied from a web page has no-break spaces.
_SPACE = rb"\s|\xc2\xa0"
# The check for a space before it comes last, so that the search can skip to the prefix.
_LABEL_WORD = re.compile(
    rb"__label__(?<![^\s\xa0]__label__)((?:(?!%s).)++)(?:%s)*" % (_SPACE, _SPACE)
)


def read_lines(file: OpenFile) -> Iterator[Batch]:
    """A row for each line, even a blank one."""
    for _, block in file.text.blocks():
        yield file.batch({file.request.text_name: from_utf8(block.split(b"\n")[:-1])})


def _label_cell(file: OpenFile, line: int, labels: list[bytes]) -> bytes | None:
    if not labels or not file.request.wants_label:
        return b" ".join(labels) or None
    cell = file.labels.cell(file.text.place(line), [label.decode() for label in labels])
    return None if cell is None else cell.encode()


def read_fasttext(file: OpenFile) -> Iterator[Batch]:
    for lines in filter(None, file.text.lines()):
        labels, texts = [], []
        for number, line in lines:
            parts = _LABEL_WORD.split(line)
            labels.append(parts[1] if len(parts) == 3 else _label_cell(file, number, parts[1::2]))
            texts.append(b"".join(parts[::2]))
        yield file.batch({LABEL: from_utf8(labels), file.request.text_name: from_utf8(texts)})


_ROW = re.compile(
    rb"\s*+(?:([^\s:]++)(?!\S))?\s*+(?:qid:\S++)?"
    rb"((?:\s*+\d++:[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?!\S))*+)\s*+"
)


def read_svmlight(file: OpenFile) -> Iterator[Batch]:
    """A matrix whose column numbers are the indices as written, as wide as each batch needs."""
    for lines in filter(None, file.text.lines()):
        labels, features = [], {}
        for number, line in lines:
            if not (content := line.partition(b"#")[0]).strip():
                continue
            row = _ROW.match(content)
            assert row
            if row.end() < len(content):
                raise NaivelyError(
                    f"{file.text.place(number)}: {shown(content[row.end() :].split()[0])} is "
                    "not an index and a number, such as 3:0.5.",
                    FIX_OR_SET_FORMAT,
                )
            label = row[1]
            if label and b"," in label and file.request.wants_label:
                label = _label_cell(file, number, label.split(b","))
            labels.append(label)
            features[number] = row[2]
        yield file.batch({LABEL: from_utf8(labels)}, _matrix(file, features))


def _matrix(file: OpenFile, features: dict[int, bytes]) -> Sparse:
    """The pairs of an index and a value on each numbered line."""
    sizes = np.array([row.count(b":") for row in features.values()], np.int64)
    words = b" ".join(features.values()).replace(b":", b" ").split()
    pairs = np.fromiter(map(float, words), np.float64, len(words)).reshape(-1, 2)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    same_row = np.diff(rows, prepend=-1) == 0
    if (same_row & (np.diff(pairs[:, 0], prepend=0) < 0)).any():
        pairs = pairs[np.lexsort((pairs[:, 0], rows))]
    indices, values = pairs.T

    def refuse(wrong: Mask, fault: str, fix: str) -> None:
        if wrong.any():
            at = wrong.argmax()
            place = file.text.place(list(features)[rows[at]])
            raise NaivelyError(f"{place}: feature {indices[at]:.0f} {fault}.", fix)

    refuse(indices > MAX_FEATURES, f"is past the limit of {MAX_FEATURES:,}", "Use lower indices.")
    refuse(same_row & (np.diff(indices, prepend=-1) == 0), "is given twice", "Keep one value.")
    refuse(np.isinf(values), "has a value too large for a float", "Scale it down.")
    offsets = offsets_of(sizes)
    return Sparse(offsets, indices.astype(np.int32), values.copy(), int(indices.max(initial=0)) + 1)


def read_folder(file: OpenFile) -> Iterator[Batch]:
    """A row for each file. A folder without subfolders holds rows that have no label."""
    root = Path(file.request.path)
    paths = _documents(file, root)
    documents = ((path.relative_to(root), _document(file, path)) for path in paths)
    for group in in_groups(documents, lambda document: len(document[1]), BLOCK_BYTES):
        inside, texts = zip(*group, strict=True)
        columns = {file.request.text_name: from_utf8(texts)}
        if len(inside[0].parts) > 1:
            columns = {LABEL: from_utf8([utf8_name(each.parts[0]) for each in inside]), **columns}
        # Only on request, as when predictions keep it: the path would leak the label into training.
        if "file" in file.request.expect:
            columns["file"] = from_utf8([utf8_name(each.as_posix()) for each in inside])
        file.report_fraction((file.rows + len(group)) / len(paths))
        yield file.batch(columns)


def _documents(file: OpenFile, root: Path) -> list[Path]:
    inside = opened.entries(root)
    loose = [path for path in inside if path.is_file()]
    labelled = [path for each in inside if each.is_dir() for path in opened.files_under(each)]
    paths = labelled or loose
    if not paths:
        raise NaivelyError(f"The folder {root} has no files.", "Add a subfolder for each class.")
    suffix = plain_name(paths[0]).suffix
    if file.options["format"] is None and suffix.lower() in opened.TABLE_SUFFIXES:
        fix = "Give the files themselves, as in {}, or pass {format} to read each as a text."
        ending = suffix if suffix == paths[0].suffix else suffix + paths[0].suffix
        pattern = root.joinpath(*["*"] * (len(paths[0].relative_to(root).parts) - 1), "*" + ending)
        advice = Message(fix, pattern, format="folder")
        raise NaivelyError(f"The folder {root} holds {suffix} files.", advice)
    if labelled and loose:
        warn(
            f"{root}: files that are in no class's subfolder are left out: {len(loose):,}, "
            f"such as {loose[0].name!r}."
        )
    return paths


def _document(folder: OpenFile, path: Path) -> bytes:
    text = bytearray()
    with folder.member(path) as file:
        for _, block in file.text.blocks():
            text += block
            if len(text) > MAX_CELL_BYTES:
                raise NaivelyError(f"{path} is {PAST_CELL_LIMIT} for one text.", "Split it.")
    return bytes(text).removesuffix(b"\n")


# Weka's ARFF may be dense or sparse. Numeric and nominal attributes keep their declared types.
# As in Weka, commas and spaces both separate words, and % starts a comment.
_WORD = re.compile(rb"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[{}]|%.*|[^\s,{}%]+""")
_LONG_LINE = 2**20
_ESCAPE = re.compile(rb"\\(.)")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_DATA_LINE = re.compile(rb"^[ \t]*@data\b.*\n", re.IGNORECASE | re.MULTILINE)


class _Attribute(NamedTuple):
    name: str
    # Gives a word's value, and raises for one that is not what is `expected`.
    read: Callable[[bytes], Any] = bytes
    expected: str = "a text"
    # Makes a column of values, with None for those that are missing.
    column: Callable[[list[Any]], pa.Array] = from_utf8
    # The word for this attribute in a sparse row that omits it.
    zero: bytes = b"?"


def arff_label(file: OpenFile) -> str:
    """The last attribute, which is the class by Weka's convention."""
    return _header(file)[0][-1].name


def read_arff(file: OpenFile) -> Iterator[Batch]:
    text = file.text
    attributes, header_lines = _header(file)
    text.skip(header_lines)
    zeros = [attribute.zero for attribute in attributes]
    for lines in text.lines():
        for some in runs(len(lines), CELLS_PER_BATCH // len(attributes)):
            worded = ((number, _words(line)) for number, line in lines[some])
            rows = {n: _row(text.place(n), words, zeros) for n, words in worded if words}
            cells = zip(*rows.values(), strict=True)
            yield file.batch({a.name: _column(text, a, rows, next(cells, ())) for a in attributes})


def _header(file: OpenFile) -> tuple[list[_Attribute], int]:
    """The attributes, and how many lines the header takes. It is not consumed."""
    text = file.text
    start = text.peek_until(_DATA_LINE.search)
    if not (data_line := _DATA_LINE.search(start)):
        raise NaivelyError(f"{text.name} has no @data line, so it is not a complete ARFF file.")
    lines = start[: data_line.start()].split(b"\n")
    attributes = [
        _attribute(text.place(number), words)
        for number, words in enumerate(map(_words, lines), text.line)
        if words and words[0].lower() != b"@relation"
    ]
    if not attributes:
        raise NaivelyError(f"{text.name} declares no @attribute before its @data line.")
    names = checked_names(file, [attribute.name for attribute in attributes])
    return [a._replace(name=name) for a, name in zip(attributes, names, strict=True)], len(lines)


def _attribute(place: str, words: list[bytes]) -> _Attribute:
    if words[0].lower() == b"@attribute" and len(words) > 2:
        name, kind = _unquoted(words[1]).decode().strip(), words[2].lower()
        if kind == b"{" and words[-1] == b"}":
            return _nominal(name, words[3:-1])
        if kind in (b"numeric", b"real", b"integer"):
            return _Attribute(name, float, "a number", _numbers, b"0")
        if kind == b"date":
            pattern = b" ".join(map(_unquoted, words[3:])).decode()
            return _Attribute(name, _date_reader(pattern), f"a date in its pattern, {pattern!r}")
        if kind == b"string":
            return _Attribute(name)
    raise NaivelyError(
        f"{place}: {shown(b' '.join(words))} is not a numeric, nominal, string or date @attribute.",
        FIX_OR_SET_FORMAT,
    )


def _nominal(name: str, words: list[bytes]) -> _Attribute:
    values = list(dict.fromkeys(map(_unquoted, words)))
    codes = {value: code for code, value in enumerate(values)}

    def column(cells: list[int | None]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(_numbers(cells).cast(pa.int32()), from_utf8(values))

    return _Attribute(name, codes.__getitem__, "one of its declared values", column, *words[:1])


def _numbers(cells: Sequence[float | None]) -> pa.Array:
    numbers = np.array(cells, np.float64)
    return from_numpy(numbers, empty=np.isnan(numbers))


def _words(line: bytes) -> list[bytes]:
    words: list[bytes]
    if len(line) < _LONG_LINE or line.lstrip()[:1] == b"@":
        words = _WORD.findall(line)
    else:
        # Enough for the widest sparse row, so that an endless one is refused at once.
        words = [word[0] for word in islice(_WORD.finditer(line), 2 * MAX_COLUMNS + 4)]
    return words[:-1] if words and words[-1].startswith(b"%") else words


def _unquoted(word: bytes) -> bytes:
    if len(word) < 2 or word[0] not in b"'\"" or word[-1] != word[0]:
        return word
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), word[1:-1])


def _row(place: str, words: list[bytes], zeros: list[bytes]) -> list[bytes]:
    """A word for each attribute."""
    if len(words) > 3 and (words[-3], words[-1]) == (b"{", b"}"):
        raise NaivelyError(
            f"{place}: this row has a weight in braces.",
            Message("Make the weights a numeric attribute, and pass {weight}.", weight="NAME"),
        )
    if words[0] == b"{":
        return _sparse_row(place, words, zeros)
    if len(words) != len(zeros):
        count = len(words) if len(words) <= MAX_COLUMNS else f"over {MAX_COLUMNS:,}"
        raise NaivelyError(
            f"{place}: there are {len(zeros)} attributes, but this row has {count} values.",
            "Write ? for a missing value, and quote any value that has a space, a comma or a %.",
        )
    return words


def _sparse_row(place: str, words: list[bytes], zeros: list[bytes]) -> list[bytes]:
    indices, values = words[1:-1:2], words[2:-1:2]
    known = all(at.isdigit() and len(at) < 10 and int(at) < len(zeros) for at in indices)
    if words[-1] != b"}" or len(indices) != len(values) or not known:
        raise NaivelyError(
            f"{place}: {shown(b' '.join(words))} is not a sparse row.",
            f"Write pairs of an index from 0 to {len(zeros) - 1} and a value, in braces.",
        )
    row = zeros.copy()
    for at, value in zip(indices, values, strict=True):
        row[int(at)] = value
    return row


def _column(
    text: DecodedText, attribute: _Attribute, lines: Iterable[int], words: Sequence[bytes]
) -> pa.Array:
    meanings: dict[bytes, Any] = {}
    for word in dict.fromkeys(words):
        try:
            meanings[word] = None if word == b"?" else attribute.read(_unquoted(word))
        except (KeyError, ValueError, OverflowError, re.error):
            raise NaivelyError(
                f"{text.place([*lines][words.index(word)])}: attribute {shown(attribute.name)} "
                f"is {shown(word)}, which is not {attribute.expected}.",
                "Correct it, or write ? for a missing value.",
            ) from None
    return attribute.column([*map(meanings.get, words)])


# Dates are declared by a pattern of Java's SimpleDateFormat.
_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# For each letter, the directives of `strptime` that it may stand for, by its length from 1.
_DIRECTIVES = {
    "y": "YyY",
    "M": "mmbB",
    "E": "aaaA",
    **dict(zip("dDHhmsSaZXz", "djHIMSfpzzz", strict=True)),
}
_ZONE_NAME = re.compile(r"\b(?:(?:GMT|UTC)(?=[-+])|GMT|UTC|[ECMP][SD]T)")


def _date_reader(pattern: str) -> Callable[[bytes], bytes]:
    """A function from a date to its ISO form in UTC. It raises ValueError for one that differs.

    A date stays as written if its pattern has no year, or has a letter for weeks or eras.
    """
    pieces = []
    for token in _TOKEN.finditer(pattern):
        if not token[2]:
            pieces.append((token[0] if token[1] is None else token[1] or "'").replace("%", "%%"))
        elif choices := _DIRECTIVES.get(token[2]):
            pieces.append("%" + choices[: len(token[0])][-1])
        else:
            return bytes
    if not {"%y", "%Y"}.intersection(pieces):
        return bytes
    form = "".join(pieces)

    def read(word: bytes) -> bytes:
        text = _ZONE_NAME.sub(_offset, word.decode()) if "%z" in pieces else word.decode()
        with suppress(ValueError):
            return spell(datetime.strptime(text, form)).encode()
        # As in Java, a year in full also fits yy.
        return spell(datetime.strptime(text, form.replace("%y", "%Y"))).encode()

    return read


def _offset(zone: re.Match[str]) -> str:
    from email.utils import parsedate_to_datetime

    if zone.string.startswith(("+", "-"), zone.end()):
        return ""
    return f"{parsedate_to_datetime(f'1 Jan 2000 00:00 {zone[0]}'):%z}"
