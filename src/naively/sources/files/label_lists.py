"""Rows with several labels, in the formats that allow them."""

from __future__ import annotations

import json
from collections.abc import Sequence

from naively.errors import Message, NaivelyError, Option
from naively.names import fold, shown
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
