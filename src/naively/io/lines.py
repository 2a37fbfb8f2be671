"""Formats without a header: plain lines, fastText, svmlight, and a folder of text files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from naively.base.errors import Message, NaivelyError, shown, warn
from naively.base.limits import MAX_CELL_BYTES, MAX_FEATURES
from naively.base.types import Mask, Sparse, offsets_of
from naively.io import opened
from naively.io.batch import Batch, in_groups
from naively.io.cells import from_utf8
from naively.io.opened import FIX_OR_SET_FORMAT, LABEL, OpenFile, utf8_name
from naively.io.stream import BLOCK_BYTES, PAST_CELL_LIMIT, plain_name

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
    if file.options.format is None and suffix.lower() in opened.TABLE_SUFFIXES:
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
