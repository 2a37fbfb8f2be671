"""Rows that carry several labels, in the formats that can say so."""

from __future__ import annotations

from collections.abc import Sequence

from naively.errors import NaivelyError
from naively.names import fold, shown
from naively.sources.files.opened import Opened

LABEL = "label"


def wants_label(file: Opened) -> bool:
    """Whether the caller will use the format's own label column. Prediction does not."""
    return not file.request.expect or LABEL in file.request.expect


def is_label(file: Opened, name: str) -> bool:
    """Whether this column is the label. Training expects that and nothing else."""
    request = file.request
    alone = len(request.expect) == 1 and request.text_column is None
    return alone and fold(name) == fold(request.expect[0])


def one_label(file: Opened, place: str, labels: Sequence[bytes]) -> bytes | None:
    """The label to learn a row by, or None to leave the row without one."""
    if len(set(labels)) <= 1:
        return labels[0] if labels else None
    if file.reading.multilabel is None:
        raise NaivelyError(
            f"{place}: this row has several labels, {shown(b', '.join(labels))}, but a row "
            "belongs to one class. Pass --multilabel first to keep each row's first label, or "
            "--multilabel skip to leave such rows out."
        )
    return labels[0] if file.reading.multilabel == "first" else None
