"""What a model is, at a glance: its rows, classes and columns, and how well it does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from naively.display.blocks import Block, Printable, Table, as_json
from naively.display.formatting import amount, counted, inert, short, some
from naively.model import Model
from naively.options import Kind, Label

_COLUMNS = 40
_CLASSES = 10


@dataclass(frozen=True, slots=True)
class ColumnSummary:
    name: str
    kind: Kind
    reason: str
    # Why tuning gave the column no weight, if it gave none.
    dropped: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Overview(Printable):
    """What training made of the data. Rows are summed weights, if rows were weighted."""

    label: str
    plain: bool
    rows: float
    classes: dict[Label, float]
    columns: tuple[ColumnSummary, ...]
    # Leave-one-out, and that of always answering the largest class, on `rows_scored` rows.
    # They are None once the counts have changed.
    accuracy: float | None
    baseline: float | None
    rows_scored: float | None
    # The rows that came and went since training or tuning.
    learned: float
    forgotten: float
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {name: as_json(getattr(self, name)) for name in self.__dataclass_fields__}

    def _blocks(self) -> list[Block]:
        largest = sorted(self.classes, key=lambda label: -self.classes[label])
        sizes = [f"{short(label)} ({amount(self.classes[label])})" for label in largest]
        head = (
            f"A {'plain' if self.plain else 'tuned'} model of {short(self.label)}, from "
            f"{counted(self.rows, 'row')}.\n"
            f"{counted(len(sizes), 'class', 'classes')}: {some(sizes, _CLASSES)}"
        )
        foot = list(self.notes)
        if self.rows_scored:
            scored = f"{self.accuracy:.1%} on {counted(self.rows_scored, 'row')}"
            baseline = f"always answering the largest class gives {self.baseline:.1%}"
            foot.insert(0, f"Leave-one-out accuracy {scored}; {baseline}.")
        return [head, *self._column_blocks(), *(["\n".join(foot)] if foot else [])]

    def _column_blocks(self) -> Iterator[Block]:
        lines = []
        for column in self.columns[:_COLUMNS]:
            why = [column.reason, column.dropped and f"no weight: {column.dropped}"]
            lines.append(
                [short(column.name), column.kind, inert("; ".join(filter(None, why)), 120)]
            )
        yield Table(["column", "kind", "why"], lines, "<")
        if rest := self.columns[_COLUMNS:]:
            kinds = Counter(column.kind for column in rest).most_common()
            more = f"{len(rest):,} more: {', '.join(f'{n:,} {kind}' for kind, n in kinds)}."
            unread = [short(c.name) for c in rest if c.dropped or c.kind == "ignore"]
            yield more + (
                f" Ignored or without weight: {some(unread, _CLASSES)}." if unread else ""
            )


def overview(model: Model) -> Overview:
    """It estimates no evidence, and so is quick for a model of any size."""
    held_out, tuning, weights = model.held_out, model.tuning, model.tally.weights
    return Overview(
        label="y" if model.schema.label is None else model.schema.label,
        plain=model.options.plain,
        rows=float(weights.sum()),
        classes=dict(zip(model.classes, weights.tolist(), strict=True)),
        columns=tuple(
            ColumnSummary(column.name, column.kind, column.reason, tuning.dropped.get(column.name))
            for column in model.schema.columns
        ),
        accuracy=held_out.accuracy if held_out else None,
        baseline=held_out.baseline if held_out else None,
        rows_scored=held_out.rows if held_out else None,
        learned=tuning.learned,
        forgotten=tuning.forgotten,
        notes=tuple(_notes(model)),
    )


def _notes(model: Model) -> Iterator[str]:
    tuning = model.tuning
    if not model.options.plain and not tuning.fitted:
        yield "It is not tuned yet, and has default weights. Run tune to fit them."
    if tuning.learned or tuning.forgotten:
        yield (
            f"Since {'tuning' if tuning.fitted else 'training'}: "
            f"{counted(tuning.learned, 'row')} learned and {amount(tuning.forgotten)} forgotten."
        )
    elif model.options.plain and model.held_out is None and not model.compact:
        yield (
            "It has no held-out scores, as a plain fit reads large or piecemeal input only once. "
            "Run tune for its leave-one-out accuracy, and before using --precision."
        )
    if model.tally.pruned:
        yield "max_terms has dropped rare terms, so the counts are no longer exact."
    if model.compact:
        yield "It is compact: it can predict, but not learn, forget or merge."
