"""Each row's label and weight."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from naively.arrays import Floats, Ids
from naively.errors import NaivelyError
from naively.options import Label
from naively.schema.columns import Column
from naively.schema.matching import feature_names
from naively.schema.names import column_flag, flag, fold, match, shown, suggestion
from naively.schema.numbers import GAPS, SPREADSHEET_ERRORS, TRUTHS, number_readings
from naively.schema.parsing import Misfit, parse
from naively.schema.rows import Rows
from naively.schema.values import canonical, distinct, merged, text_at
from naively.sources.batch import TARGET, WEIGHT, Batch
from naively.sources.buffers import to_mask
from naively.sources.cells import as_array, is_nested, spell

_BETWEEN_LABELS = re.compile(r"\s*[,;|]\s*")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Labels:
    """Each row's index into `values`, -1 if it has no label; and its weight, if any."""

    codes: Ids
    values: list[Label]
    weights: Floats | None


def find_column(batch: Batch, name: str, role: str) -> str:
    """The batch's name for the column that the user calls `name`."""
    found = match([name], batch.columns)
    if not found:
        wanted = f"{role} column" if name == TARGET else f"column {shown(name)} for the {role}"
        raise NaivelyError(
            f"{batch.origin} has no {wanted}. {suggestion(name, feature_names(batch))}"
        )
    return found[name]


def read_labels(rows: Rows) -> Labels:
    """The labels, with the type they came in, and one value for each canonical text.

    Labels and weights that were passed beside the data win over the schema's columns. Rows weigh 1
    when the batch has no weight column.
    """
    batch = rows.batch
    name = _label_name(rows)
    if name not in batch.columns:
        return Labels(np.full(rows.size, -1, np.int32), [], None)
    cells = batch.columns[name]
    if is_nested(cells):
        row = int(to_mask(as_array(cells).is_valid()).argmax())
        raise NaivelyError(
            f"{batch.place(row)}: {_called(name)} holds a list "
            "or an object, and a row has one label. Keep each row's first, or train one model "
            "for each label."
        )
    codes, values = distinct(cells)
    texts = [canonical(value) for value in values]
    column = merged(codes, texts, rows.schema.missing)
    first = dict(zip(reversed(texts), reversed(values), strict=True))
    # Of a label's spellings, the one with composed accents wins, wherever it comes.
    first |= {v: v for v, text in zip(values, texts, strict=True) if v == text and not v.isascii()}
    labels = [_as_label(first[text]) for text in column.values]
    for code, label in enumerate(labels):
        if isinstance(label, float) and math.isinf(label):
            place = batch.place(column.first_row(code))
            raise NaivelyError(f"{place}: {_called(name)} is {label}, and infinity is not a class.")
    return Labels(column.codes, labels, _read_weights(rows))


def check_labels(sample: Rows) -> None:
    """Refuses labels that look like measurements, a gap, a total, or several in one cell."""
    labels, name = read_labels(sample), _label_name(sample)
    if sample.schema.label_asked:
        return
    texts = [canonical(value) for value in labels.values]
    if name == TARGET:
        anyway = "pass columns={'y': 'category'}"
    else:
        anyway = f"pass {column_flag(name, 'category')}"
    if _is_continuous(texts, int(np.count_nonzero(labels.codes >= 0))):
        raise NaivelyError(
            f"Unknown label type: continuous. In {sample.batch.origin}, {_called(name)} holds "
            f"{len(texts):,} different numbers, such as {texts[0]} and {texts[1]}, and a "
            f"classifier predicts classes. Group them into ranges, or {anyway} to keep each one."
        )
    if (code := _gap_among(texts)) is not None:
        skip = f"missing={texts[code]!r}" if name == TARGET else flag("missing", texts[code])
        raise NaivelyError(
            f"{sample.batch.place(int((labels.codes == code).argmax()))}: the label "
            f"{shown(texts[code])} looks like an empty cell. Pass {skip} to skip such rows, or "
            f"{anyway} to make it a class."
        )
    total = total_among(texts, np.bincount(labels.codes + 1)[1:].astype(float))
    if total is not None and total == labels.codes[-1]:
        raise NaivelyError(
            f"{sample.batch.place(sample.size - 1)}: the label {shown(texts[total])} looks like a "
            f"row of totals. Delete the row, or {anyway} to make it a class."
        )
    known = set(texts)
    for code, text in enumerate(texts):
        parts = _BETWEEN_LABELS.split(text)
        if len(set(parts)) > 1 and known.issuperset(parts) and not number_readings(text):
            raise NaivelyError(
                f"{sample.batch.place(int((labels.codes == code).argmax()))}: {shown(text)} looks "
                f"like several labels, and a row has one. Keep one, or {anyway} to make each "
                "combination a class."
            )


def total_among(texts: Sequence[str], rows: Floats) -> int | None:
    """Which class, if any, is one row whose label is "Total" or the sum of all the others."""
    lone = np.flatnonzero(rows == 1).tolist()
    if not 0 < len(lone) < len(texts):
        return None
    for code in lone:
        if _TOTAL.fullmatch(texts[code]):
            return code
    if not all(text in TRUTHS or number_readings(text) for text in texts):
        return None
    numbers = np.array(
        [TRUTHS[text] if text in TRUTHS else max(number_readings(text).values()) for text in texts]
    )
    second, top = np.argsort(numbers)[-2:]
    # Among a few rows, a class can be the sum of the others by chance.
    stands_out = top in lone and numbers[top] > 4 * numbers[second] > 0
    return int(top) if stands_out and numbers @ rows == 2 * numbers[top] else None


def near_twins(labels: list[Label]) -> list[tuple[str, str]]:
    """Pairs of labels that differ only in case, width, or the spaces and dashes between words."""
    first: dict[str, str] = {}
    twins = []
    for text in sorted(label for label in labels if isinstance(label, str)):
        key = re.sub(
            r"(?<=\w)[\s_-]+(?=\w)", " ", fold(unicodedata.normalize("NFKC", text))
        ).removesuffix(".")
        if first.setdefault(key, text) != text:
            twins.append((first[key], text))
    return twins


def _label_name(rows: Rows) -> str:
    batch, label = rows.batch, rows.schema.label
    if TARGET in batch.columns:
        return TARGET
    if batch.ragged and label != TARGET:
        return match([label], batch.columns).get(label, label)
    return find_column(batch, label, "label")


def _called(name: str) -> str:
    return name.strip() if name in (TARGET, WEIGHT) else f"column {shown(name)}"


def _as_label(value: Any) -> Label:
    return value if isinstance(value, bool | int | float) else spell(value).strip()


def _gap_among(texts: list[str]) -> int | None:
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
    # Many classes are usually numbered in a run; prices and counts are scattered.
    return seldom_repeated and len(numbers) >= 100 and max(numbers) - min(numbers) > 4 * rows


def _read_weights(rows: Rows) -> Floats | None:
    batch, wanted = rows.batch, rows.schema.weight
    if WEIGHT in batch.columns:
        name = WEIGHT
    elif wanted is not None and (found := match([wanted], batch.columns)):
        name = found[wanted]
    else:
        return None
    cells = batch.columns[name]
    row = 0
    if not is_nested(cells):
        try:
            weights = parse(cells, Column(name, "number"), ())
        except Misfit as misfit:
            row = misfit.row
        else:
            wrong = ~(weights >= 0)
            if not wrong.any():
                return weights
            row = int(wrong.argmax())
    text = text_at(cells, row)
    raise NaivelyError(
        f"{batch.place(row)}: {_called(name)} is {shown(text) if text else 'empty'}. "
        "A row's weight must be a finite number, 0 or more, such as 2 or 0.5."
    )
