"""Each row's label and weight."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from naively.base.errors import Message, NaivelyError, Option, fold, shown, warn
from naively.base.options import Label
from naively.base.types import Floats, Ids, Mask, Record, Sparse, fixed_point, renumbered
from naively.io.batch import Batch
from naively.io.cells import Cells, as_array, cut, distinct, is_nested, simplified, spell, to_mask
from naively.io.label_paths import HAS_OBJECT, written_list
from naively.io.labels import as_column
from naively.schema.coding import Coded, canonical, merged, text_at
from naively.schema.columns import CellError, Column, Schema, find_column
from naively.schema.numbers import GAPS, SPREADSHEET_ERRORS, TRUTHS, number_readings
from naively.schema.parsing import parse
from naively.schema.rows import Rows

# What may stand between several labels in one cell: any mark, or a run of them, or "and".
_JOINER = re.compile(r"[^\w\s]+|_|\n|\t| and ")
_LONGEST_JOINED = 1000
# The share of the classes that must be made of others for that to be more than a coincidence.
_JOINED_SHARE = 0.1
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)
_MAX_WEIGHT = 1e30
_COMMON_ROWS = 5


class Labelled(Record):
    """Rows that each have a label and a weight above zero."""

    rows: Rows
    # Each row's index into `values`.
    labels: Ids
    # In fixed point. None means that every row weighs 1.
    weights: Floats | None
    values: Sequence[Label]
    # Which rows of the original batch these are, and how many of the others had no label.
    kept: Mask | slice = slice(None)
    unlabelled: int = 0

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(self.rows.size) if self.weights is None else self.weights

    @property
    def sets(self) -> Sparse:
        """As (rows, values), with a 1 for each of a row's labels."""
        size = self.rows.size
        return Sparse(np.arange(size + 1), self.labels, np.ones(size), len(self.values))

    def has(self, numbers: Ids, width: int) -> Mask:
        """As (rows, width), given the column of each of `values`, or -1 to leave it out."""
        has = np.zeros((self.rows.size, width + 1), bool)
        has[self.sets.row_of_entries(), numbers[self.labels]] = True
        return has[:, :-1]

    def by_set(self) -> "Labelled":
        """Each row once, with a class by which to draw samples and folds."""
        return self

    def to_count(self) -> "Labelled":
        """Each row once for each class that counts it."""
        return self


def labelled(rows: Rows) -> Labelled:
    """The rows that have a label and a positive weight. Labels and weights are decoded only here.

    Labels keep their type, with one value for each canonical text. Labels and weights that were
    passed as `y` and `sample_weight` take precedence over the schema's columns.
    """
    column, values = _read_labels(rows)
    rows, weights, kept = weighted(rows, column.codes >= 0)
    codes, unlabelled = column.codes[kept], int(np.count_nonzero(column.codes < 0))
    codes, used = renumbered(codes, len(values))
    return Labelled(rows, codes, weights, [values[code] for code in used], kept, unlabelled)


def weighted(rows: Rows, wanted: Mask) -> tuple[Rows, Floats | None, Mask]:
    """Those of the wanted rows whose weight is above zero, their weights, and which they are."""
    weights = read_weights(rows)
    kept = wanted if weights is None else wanted & (weights > 0)
    if kept.all():
        return rows, weights, kept
    rows = Rows(rows.schema, rows.batch.take(np.flatnonzero(kept)))
    return rows, None if weights is None else weights[kept], kept


def classes_in(labels: Any, name: str, missing: tuple[str, ...] = ()) -> list[Label]:
    """The distinct values of the caller's argument `name`, read as the labels of rows are."""
    cells = as_column(labels, name)
    batch = Batch({}, len(cells), ragged=True, labels=simplified(cut(cells, 0, len(cells))))
    return _read_labels(Rows(Schema((), None, missing=missing), batch))[1]


def _read_labels(rows: Rows) -> tuple[Coded, list[Label]]:
    """The labels as canonical texts, and the label that each of those stands for."""
    batch, (cells, name) = rows.batch, label_cells(rows)
    if is_nested(cells):
        row = int(to_mask(as_array(cells).is_valid()).argmax())
        cause = f"{_describe(name, 'y')} holds a list or an object, not one label."
        fix = "For several labels, make each cell a flat list, and train with {multilabel}."
        raise NaivelyError(f"{batch.place(row)}: {cause}", Message(fix, multilabel="all"))
    # A string of `y` keeps its padding, so that predictions compare equal to `y`.
    column, labels = as_labels(*distinct(cells), rows.schema, keeps_padding=name is None)
    for code, label in enumerate(labels):
        if isinstance(label, float) and math.isinf(label):
            cause = f"{_describe(name, 'y')} is {label}, and infinity is not a class."
            raise NaivelyError(f"{batch.place(column.first_row(code))}: {cause}")
    return column, labels


def as_labels(
    codes: Ids, values: list[Any], schema: Schema, *, keeps_padding: bool = False
) -> tuple[Coded, list[Label]]:
    """Codes into `values` as codes into canonical texts, and the label behind each text."""
    texts, first = [canonical(value) for value in values], dict[str, Any]()
    for value, text in zip(values, texts, strict=True):
        if not isinstance(value, bool | int | float):
            value = spell(value) if keeps_padding else spell(value).strip()
        # Of a label's padded and Unicode forms, the canonical one is kept, whatever the row order.
        is_padded = isinstance(own := first.setdefault(text, value), str) and own != own.strip()
        if value == text and (is_padded or not text.isascii()):
            first[text] = value
    column = merged(codes, texts, schema.missing)
    return column, [first[text] for text in column.values]


def check_labels(sample: Rows) -> None:
    """Refuse labels that look continuous, missing, like a total, or like several in one cell."""
    column, name = _read_labels(sample)[0], label_cells(sample)[1]
    if sample.schema.label_asked:
        return
    _refuse_objects(name, column.values)
    codes, texts, place = column.codes, column.values, sample.batch.place
    as_classes = Option("columns", {name or "y": "category"})

    def looks(code: int, like: str, noun: str = "") -> str:
        return f"{place(column.first_row(code))}: {noun}{shown(texts[code])} looks like {like}."

    if _is_continuous(texts, int(np.count_nonzero(codes >= 0))):
        raise NaivelyError(
            f"Unknown label type: continuous. In {sample.batch.origin}, {_describe(name, 'y')} "
            f"holds {len(texts):,} different numbers, such as {texts[0]} and {texts[1]}, and a "
            "classifier predicts classes.",
            Message("Group them into ranges, or pass {} to keep each one.", as_classes),
        )
    if (code := _missing_label(texts)) is not None:
        fix = "Pass {missing} to skip such rows, or pass {} to make it a class."
        cause = looks(code, "an empty cell", "the label ")
        raise NaivelyError(cause, Message(fix, as_classes, missing=texts[code]))
    counts = np.bincount(codes + 1)[1:].astype(float)
    if (code := total_among(texts, counts)) is not None and code == codes[-1]:
        fix = "Delete the row, or pass {} to make it a class."
        raise NaivelyError(looks(code, "a row of totals", "the label "), Message(fix, as_classes))
    if (code := _list_of_labels(texts)) is not None:
        fix = "Pass {multilabel} to train on its items, or {} to make each list a class."
        cause = looks(code, "a list of labels, and a row has one")
        raise NaivelyError(cause, Message(fix, as_classes, multilabel="all"))
    is_first_lone = len(counts) > 2 and codes[0] >= 0 and counts[codes[0]] == 1
    if name is not None and is_first_lone and np.sort(counts)[1] >= _COMMON_ROWS:
        fix = "If it is a second header row, delete it or, for a file, pass {header_rows}."
        cause = f"{place(0)}: no other row has the label {shown(texts[codes[0]])}."
        warn(cause, Message(fix, header_rows=2))
    if joined := joined_labels(texts):
        cause = looks(joined.code, "several labels, and a row has one")
        fix = "Keep one, or pass {} to make each combination a class, or {} to train on them all."
        if joined.is_sure:
            raise NaivelyError(cause, Message(fix, as_classes, joined.option))
        warn(f"{cause} It is kept as a class of its own.", Message(fix, as_classes, joined.option))


def _refuse_objects(name: str | None, texts: list[str]) -> None:
    """Only a cluster's frames still have any: other rows have had their labels gathered."""
    if name is not None and any(map(HAS_OBJECT.match, texts)):
        raise NaivelyError(f"{shown(name)} holds objects.", "Put their labels in a column.")


def _list_of_labels(texts: list[str]) -> int | None:
    """The longest list, if all labels are lists, and not all of one length as intervals are."""
    lengths = []
    for text in texts:
        if (items := written_list(text)) is None:
            return None
        lengths.append(len(items))
    are_flags = all(re.fullmatch(r"\W*(?:[01](?:\.0?)?\W+){3,}", text) for text in texts)
    return lengths.index(max(lengths)) if lengths and (are_flags or len(set(lengths)) > 1) else None


class Joined(NamedTuple):
    """The first label that is several of the others, and what stands between them."""

    code: int
    joiner: str
    is_sure: bool

    @property
    def option(self) -> Option:
        return Option("label_separator", self.joiner.replace("\n", r"\n").replace("\t", r"\t"))


def joined_labels(texts: list[str]) -> Joined | None:
    """The strongest sign, if there is any, that some of these distinct labels hold several."""
    # A joiner may also stand around a lone label, as in |a| beside |a|b|.
    known = {*texts, *(text.strip(";,|#") for text in texts)}
    found = [(code, mark) for code, text in enumerate(texts) if (mark := _joiner(text, known))]
    is_common = len(found) >= _JOINED_SHARE * len(texts)
    # A hyphen or an underscore also makes one name of two words, as in chicken-stock.
    signs = (
        Joined(code, mark, is_common or mark in ",;|\n")
        for code, mark in found
        if is_common or mark not in "-_"
    )
    return max(signs, key=lambda sign: sign.is_sure, default=None)


def _joiner(text: str, known: set[str]) -> str | None:
    if len(text) > _LONGEST_JOINED or number_readings(text):
        return None
    runs = _JOINER.findall(text)
    # A label such as c++ may end in marks, and a cell such as "a, b and c" has two joiners.
    splits = {mark: text.split(mark) for mark in (*runs, *(run[-1] for run in runs), " ")}
    for mark, parts in (*splits.items(), (next(iter(splits)), _JOINER.split(text))):
        if len(labels := {part.strip() for part in parts} - {""}) > 1 and labels <= known:
            return mark
    return None


def total_among(texts: Sequence[str], rows: Floats) -> int | None:
    """Which class, if any, is one row whose label is "Total" or the sum of all the others."""
    lone = np.flatnonzero(rows == 1).tolist()
    if not 0 < len(lone) < len(texts):
        return None
    for code in lone:
        if _TOTAL.fullmatch(texts[code]):
            return code
    readings = (max(number_readings(text).values(), default=np.nan) for text in texts)
    if np.isnan(numbers := np.array([*map(TRUTHS.get, texts, readings)])).any():
        return None
    second, top = np.argsort(numbers)[-2:]
    # Among a few rows, a class can be the sum of the others by chance.
    stands_out = top in lone and numbers[top] > 4 * numbers[second] > 0
    return int(top) if stands_out and numbers @ rows == 2 * numbers[top] else None


def near_twins(labels: list[Label]) -> list[tuple[str, str]]:
    """Pairs of labels that differ only in case, width, or the spaces and dashes between words."""
    first: dict[str, str] = {}
    twins = []
    for text in sorted(label for label in labels if isinstance(label, str)):
        folded = fold(unicodedata.normalize("NFKC", text)).removesuffix(".")
        key = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", folded)
        if first.setdefault(key, text) != text:
            twins.append((first[key], text))
    return twins


def label_cells(rows: Rows) -> tuple[Cells, str | None]:
    """The labels as given, and their column, which is None if they were passed as `y`."""
    batch, label = rows.batch, rows.schema.label
    if batch.labels is not None:
        return batch.labels, None
    assert label is not None, "callers ask for labels when the model has no label column"
    if batch.ragged and batch.name_of(label) is None:
        return [""] * rows.size, label
    name = find_column(batch, label, "label")
    return batch.columns[name], name


def _describe(column: str | None, argument: str) -> str:
    return argument if column is None else f"column {shown(column)}"


def _missing_label(texts: list[str]) -> int | None:
    """The first label that is more likely an empty cell than a class."""
    others = [text for text in texts if text.lower() not in GAPS]
    numeric = len(others) > 1 and all(text in TRUTHS or number_readings(text) for text in others)
    gaps = GAPS if numeric else SPREADSHEET_ERRORS
    return next((code for code, text in enumerate(texts) if text.lower() in gaps), None)


def _is_continuous(texts: list[str], rows: int) -> bool:
    readings = [number_readings(text) for text in texts if text.lower() not in GAPS]
    if len(readings) < 5 or not all(readings):
        return False
    numbers = [next(iter(reading.values())) for reading in readings]
    seldom_repeated = len(numbers) > rows / 2
    if not all(number.is_integer() for number in numbers):
        return seldom_repeated or len(numbers) > 20
    # Numbered classes are usually consecutive; prices and counts are scattered.
    return seldom_repeated and len(numbers) >= 100 and max(numbers) - min(numbers) > 4 * rows


def read_weights(rows: Rows) -> Floats | None:
    """The weights, rounded to the fixed-point precision of counts."""
    batch, cells, name = rows.batch, rows.batch.weights, None
    if cells is None:
        if (name := batch.name_of(rows.schema.weight)) is None:
            return None
        cells = batch.columns[name]

    def no_weight(row: int) -> NaivelyError:
        text, subject = text_at(cells, row), _describe(name, "sample_weight")
        cause = f"{batch.place(row)}: {subject} is {shown(text) if text else 'empty'}."
        fix = "A row's weight must be a finite number, 0 or more, such as 2 or 0.5."
        return NaivelyError(cause, fix)

    if is_nested(cells):
        raise no_weight(0)
    try:
        weights = parse(cells, Column("weight", "number"), ())
    except CellError as error:
        raise no_weight(error.row) from None
    if (wrong := ~(weights >= 0)).any():
        raise no_weight(int(wrong.argmax()))
    if (weights > _MAX_WEIGHT).any():
        cause = f"the weight {weights.max():g} is above the limit of {_MAX_WEIGHT:g}."
        place = batch.place(int(weights.argmax()))
        raise NaivelyError(f"{place}: {cause}", "Scale the weights down.")
    rounded = fixed_point(weights)
    if len(lost := np.flatnonzero((rounded == 0) & (weights > 0))):
        place, weight = batch.place(int(lost[0])), f"the weight {weights[lost[0]]:g}"
        cause = f"{place}: {weight} counts as zero, since weights are kept to about ten decimals."
        warn(cause, "Scale the weights up.")
    return rounded
