"""How well one class is ranked above the rest: the lead of a report on a rare or named class."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from naively.curves import Curve, rare_class
from naively.metrics.positive import Decile, by_decile
from naively.metrics.results import Metrics
from naively.model import ClassRanking, Model, positive_class
from naively.options import Label
from naively.report.charts import metered
from naively.report.markup import Content, card, name, note, percent, table, tag, tiles, whole

_LIFT = "The lift says how many times more are caught than in as many random rows."
_AUC = "is the ROC AUC, where 0.5 is chance and 1 is perfect"


@dataclass(frozen=True, slots=True)
class Ranking:
    rows: float
    positives: float
    effective_rows: float
    auc: float | None
    average_precision: float
    deciles: Sequence[Decile]

    def compared_with(self, auc: float) -> int:
        """1 or -1 if its AUC is two standard errors above or below this one, and otherwise 0."""
        if self.auc is None:
            return 0
        # The standard error of a random order's AUC, which is the largest.
        share = self.positives / self.rows
        error = 1 / math.sqrt(max(12 * self.effective_rows * share * (1 - share), 1))
        return 0 if abs(self.auc - auc) <= 2 * error else 1 if self.auc > auc else -1


def class_of_interest(model: Model, metrics: Metrics | None, positive: object) -> Label | None:
    """The class that the user named, or else a rare one."""
    if metrics:
        return metrics.positive
    number = positive_class(positive, model.classes)
    number = rare_class(model.tally.weights) if number is None else number
    return None if number is None else model.classes[number]


def tested_ranking(metrics: Metrics) -> Ranking | None:
    if metrics.average_precision is None:
        return None
    (found,) = (each for each in metrics.classes if each.label == metrics.positive)
    sizes = metrics.rows, found.support, metrics._effective_rows
    return Ranking(*sizes, found.auc, metrics.average_precision, metrics.lift)


def held_out_ranking(model: Model, label: Label | None) -> Ranking | None:
    if label is None or not (held := held_out_classes(model).get(label)):
        return None
    curve = Curve.from_points(held.curve)
    sizes = curve.rows, curve.positives, curve.rows * held.independence
    return Ranking(*sizes, held.auc, held.average_precision, by_decile(curve))


def held_out_classes(model: Model) -> dict[Label, ClassRanking]:
    stored = model.held_out.by_class if model.held_out else {}
    pairs = zip(model.classes, model.classes.texts, strict=True)
    return {label: stored[text] for label, text in pairs if text in stored}


def ranking_lead(ranking: Ranking, label: str, origin: str) -> Iterator[Content]:
    top, share = ranking.deciles[0], ranking.positives / ranking.rows
    verdict = "better" if ranking.compared_with(0.5) > 0 else "not clearly better"
    yield tag(
        "p.verdict",
        [f"{percent(share)} of rows are ", name(label), f". The model ranks them {verdict} "],
        f"than chance: the 10% of rows that it puts first hold {percent(top.gain)} of them.",
    )
    precision = f"is the average precision, where guessing gives {share:.2g}"
    yield tiles(
        (f"×{top.lift:.1f}", "as many are caught in the first 10% as in a random 10%"),
        (f"{ranking.average_precision:.2f}", precision),
        None if ranking.auc is None else (f"{ranking.auc:.2f}", _AUC),
        (
            f"{whole(ranking.positives)} of {whole(ranking.rows)}",
            [f"rows {origin} are ", name(label)],
        ),
    )


def gains_card(ranking: Ranking, label: str) -> Content:
    lines = (
        (
            f"{d.share:.0%}",
            *map(whole, (d.flagged, d.caught)),
            metered(d.gain),
            f"×{d.lift:.1f}",
        )
        for d in ranking.deciles
    )
    return card(
        "Working down the list",
        note(
            "With the rows sorted by their chance of ",
            name(label),
            ", the likeliest first. ",
            _LIFT,
        ),
        tag("div.figures", table(["First", "Rows", "Caught", "Share", "Lift"], lines)),
    )
