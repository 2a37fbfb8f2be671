"""Feature crosses, shown by the class shares of their combinations in training."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from naively.display.formatting import amount, counted
from naively.display.slot_names import axis_name, slot_names
from naively.evidence.shapes import Axis, Lookup
from naively.model import Model
from naively.report.charts import metered
from naively.report.groups import Group, values_of
from naively.report.markup import AND, Html, Name, card, name, note, percent, table, tag
from naively.report.naming import distinct, range_name
from naively.report.profiles import lifts_and_strengths

_CROSSES = 4
_COMBINATIONS = 9


def strongest_crosses(model: Model, groups: Sequence[Group]) -> list[Lookup]:
    def strength(cross: Lookup) -> float:
        return float(lifts_and_strengths(model, cross.log, cross.counts.sum(axis=1))[1].sum())

    shapes = (shape for group in groups if len(group.columns) > 1 for shape in group.shapes())
    return heapq.nlargest(_CROSSES, (s for s in shapes if isinstance(s, Lookup)), key=strength)


def cross_cards(model: Model, crosses: Sequence[Lookup], number: int, label: str) -> Iterator[Html]:
    """A table for each cross, about the class with this number and name."""
    if crosses:
        overall = float(model.tally.weights[number] / model.tally.weights.sum())
        yield tag("h3", "Columns that say more together")
        yield note(
            "The charts above already include what these add. The tables show how many training ",
            ["rows of each kind were ", name(label), f", against {percent(overall)} of all rows."],
        )
        yield tag("div.cards", (_card(model, cross, number, label, overall) for cross in crosses))


def _slot_names(model: Model, axis: Axis) -> list[str]:
    """A bin is named by the numbers that it held, since its edges lie between them."""
    names = slot_names(axis, model.schema)
    if axis.edges is not None:
        numbers = np.asarray(values_of(model, axis.column).values)
        bounds = [0, *np.searchsorted(numbers, axis.edges).tolist(), len(numbers)]
        for slot, (start, end) in enumerate(itertools.pairwise(bounds)):
            if end > start:
                names[slot] = range_name(numbers, start, end - 1, model.schema.by_name[axis.column])
    return distinct(names)


def _card(model: Model, cross: Lookup, number: int, label: str, overall: float) -> Html:
    rows = cross.counts.sum(axis=1)
    shares = cross.counts[:, number] / rows
    # The combinations that are furthest from the overall share, in standard errors.
    lines = np.argsort(-np.abs(shares - overall) * np.sqrt(rows), kind="stable")[:_COMBINATIONS]
    lines = lines[np.argsort(-shares[lines], kind="stable")]
    by_axis = [_slot_names(model, axis) for axis in cross.axes]
    body = (
        [
            *(name(names[slot]) for names, slot in zip(by_axis, cross.slots[line], strict=True)),
            amount(rows[line]),
            metered(shares[line]),
        ]
        for line in lines
    )
    columns = [*map(Name, distinct([axis_name(axis) for axis in cross.axes]))]
    omitted = len(rows) - len(lines)
    return card(
        AND.join(columns),
        tag("div.combinations", table([*map(name, columns), "Rows", name(label)], body)),
        note(f"Not shown: {counted(omitted, 'rarer or weaker combination')}.") if omitted else None,
        wide=len(columns) > 3,
    )
