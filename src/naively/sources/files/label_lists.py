"""Rows with several labels, in the formats that allow them."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import pyarrow as pa

from naively.errors import Message, NaivelyError, Option
from naively.names import fold, shown
from naively.sources.buffers import from_strings
from naively.sources.files.opened import OpenFile

LABEL = "label"


def wants_label(file: OpenFile) -> bool:
    """Whether the caller will use the format's own label column. Prediction does not."""
    return not file.request.expect or LABEL in file.request.expect


def is_label(file: OpenFile, name: str) -> bool:
    """Whether this column is the label, which is the only name that training puts in `expect`."""
    request = file.request
    alone = len(request.expect) == 1 and request.text_column is None
    return alone and fold(name) == fold(request.expect[0])


def repeats_label(file: OpenFile, name: str) -> bool:
    """Whether a column such as `Labels.1` holds further labels, as issue trackers export them."""
    numbered = re.fullmatch(r"(.+)\.\d+", name)
    return bool(file.options.keeps_all_labels and numbered and is_label(file, numbered[1]))


def with_labels_gathered(file: OpenFile, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """The columns, with those that repeat the label's name merged into the label's."""
    further = [name for name in columns if repeats_label(file, name)]
    label = next((name for name in columns if is_label(file, name)), None)
    if label is None or not further:
        return columns
    rows = zip(*(columns[name].to_pylist() for name in (label, *further)), strict=True)
    separator = file.options.label_separator
    cells = [separator.join(row) if separator else json.dumps(row) for row in rows]
    return {k: v for k, v in columns.items() if k not in further} | {label: from_strings(cells)}


def one_label(file: OpenFile, place: str, labels: Sequence[bytes]) -> bytes | None:
    """The row's single label, or None if it has none or is to be skipped.

    If all labels are kept, the cell lists them in JSON.
    """
    if file.options.keeps_all_labels:
        return json.dumps([label.decode(errors="replace") for label in labels]).encode()
    if len(set(labels)) <= 1:
        return labels[0] if labels else None
    if file.options.multilabel is None:
        fix = "Pass {} to train on them all, {} to keep the first, or {} to leave such rows out."
        raise NaivelyError(
            f"{place}: this row has several labels, {shown(b', '.join(labels))}, but needs one.",
            Message(fix, *(Option("multilabel", each) for each in ("all", "first", "skip"))),
        )
    return labels[0] if file.options.multilabel == "first" else None
