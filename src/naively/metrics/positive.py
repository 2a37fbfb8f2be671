"""How well one class is found: precision and recall by threshold, and gains and lift by decile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from naively.curves import Curve
from naively.display.blocks import Table
from naively.display.formatting import amount

_PROBABILITIES = (0.999, 0.99, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)


@dataclass(frozen=True, slots=True)
class ThresholdPoint:
    """The rows whose probability of the class reaches a threshold, and those in the class."""

    min_probability: float
    flagged: float
    caught: float
    precision: float
    recall: float


@dataclass(frozen=True, slots=True)
class Decile:
    """The `share` of rows with the highest probability of the class.

    They hold `gain` of the class, which is `lift` times what as many random rows would hold.
    """

    share: float
    flagged: float
    caught: float
    gain: float
    lift: float


def by_threshold(curve: Curve) -> tuple[ThresholdPoint, ...]:
    """At each of some round probabilities that flags any row, from the highest."""
    p = np.array(_PROBABILITIES)
    points = curve.at(np.log(p / (1 - p))).points()
    return tuple(
        ThresholdPoint(least, flagged, caught, min(caught / flagged, 1), caught / curve.positives)
        for least, (_, flagged, caught) in zip(_PROBABILITIES, points, strict=True)
        if flagged
    )


def by_decile(curve: Curve) -> tuple[Decile, ...]:
    gains = {tenths / 10: curve.gain(tenths / 10) for tenths in range(1, 11)}
    return tuple(
        Decile(share, share * curve.rows, gain * curve.positives, gain, gain / share)
        for share, gain in gains.items()
    )


def threshold_table(name: str, points: Sequence[ThresholdPoint]) -> Table:
    rows = [
        [
            f"{p.min_probability:g}",
            *map(amount, (p.flagged, p.caught)),
            *(f"{share:.1%}" for share in (p.precision, p.recall)),
        ]
        for p in points
    ]
    header = ["min probability", "flagged", "caught", "precision", "recall"]
    return Table(header, rows, "<>", f"Flagging rows by their probability of {name}")


def decile_table(name: str, deciles: Sequence[Decile]) -> Table:
    rows = [
        [
            f"{d.share:.0%}",
            *(amount(round(rows) if rows >= 1 else rows) for rows in (d.flagged, d.caught)),
            f"{d.gain:.1%}",
            f"{d.lift:.2f}",
        ]
        for d in deciles
    ]
    title = f"Gains and lift, from the rows most likely to be {name}"
    return Table(["top", "rows", "caught", "gain", "lift"], rows, "<>", title)
