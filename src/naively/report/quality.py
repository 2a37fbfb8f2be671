"""The section on quality: from labelled rows, or else from the leave-one-out scores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from naively.display.formatting import counted
from naively.intervals import interval
from naively.metrics.accumulator import reliability_bins, reliability_sums
from naively.metrics.results import CoveragePoint, Metrics, ReliabilityBin, unseen_note
from naively.model import LeaveOneOutScores, Model
from naively.report import charts
from naively.report.confusion import confusion_cards
from naively.report.markup import Content, Html, card, name, note, percent, table, tag

_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# A model with a smaller expected calibration error counts as well calibrated.
_CALIBRATED = 0.05
_FEW_ROWS = 100


def quality_section(model: Model, metrics: Metrics | None) -> Iterator[Content]:
    if metrics:
        yield from _tested(model, metrics)
        return
    if (held_out := model.held_out) and held_out.rows:
        yield from _leave_one_out(model, held_out)
    else:
        yield tag("p.verdict", "The model holds no measure of its quality as it is now.")
    yield tag(
        "p.callout",
        "With labelled rows that the model has not seen, this page also shows a fair test, which "
        "classes are mixed up, and the worst mistakes: ",
        tag("code", "naively report MODEL DATA -o FILE"),
        " or ",
        tag("code", "model.report(path, X, y)"),
        ".",
    )


def _tested(model: Model, metrics: Metrics) -> Iterator[Content]:
    sizes = {each.label: each.support for each in metrics.classes if each.support}
    if sizes == dict(zip(model.classes, model.tally.weights.tolist(), strict=True)):
        yield tag(
            "p.callout",
            "These look like the rows that the model was trained on. If they are, the figures "
            "below flatter it: test on rows that it has not seen.",
        )
    always = ["always answering ", name(metrics.majority)]
    yield _headline(
        metrics.accuracy, metrics.interval, metrics.baseline, always, metrics.rows, "tested"
    )
    if metrics.unseen:
        yield note(unseen_note(metrics))
    calibration = _calibration_cards(metrics.reliability, metrics.coverage, metrics.rows)
    yield tag("div.cards", confusion_cards(metrics), calibration)
    auc = "" if metrics.auc is None else f", ROC AUC {metrics.auc:.3f}"
    yield note(
        f"For specialists: log loss {metrics.log_loss:.3f}, macro F1 {metrics.macro_f1:.3f}{auc}, "
        f"expected calibration error {metrics.ece:.3f}."
    )


def _leave_one_out(model: Model, held_out: LeaveOneOutScores) -> Iterator[Content]:
    rows, always = held_out.rows, "always answering the largest class"
    accuracy, which = held_out.new_row_accuracy, "from training, each different"
    bounds = interval(accuracy, rows * held_out.independence)
    yield _headline(accuracy, bounds, held_out.baseline, always, rows, which)
    yield note(
        "Each was scored as if the model had never counted it, or any copy of it.",
        " The model was also tuned on these rows, so new ones may do a little worse."
        if model.tuning.fitted
        else None,
    )
    if held_out.curve:
        yield tag("div.cards", _from_curve(held_out))


def _from_curve(held_out: LeaveOneOutScores) -> Iterator[Html]:
    """Calibration from the stored curve. Rows between two thresholds take the lower confidence."""
    margins, reached, right = np.array(held_out.curve).T
    confidence = np.exp(-np.logaddexp(0, -margins))
    rows, hits = np.diff(reached, prepend=0), np.diff(right, prepend=0)
    bins = reliability_bins(reliability_sums(confidence, rows, hits))
    coverage = [
        CoveragePoint(least, min(size / held_out.rows, 1), hits[confidence >= least].sum() / size)
        for least in _THRESHOLDS
        if (size := rows[confidence >= least].sum())
    ]
    return _calibration_cards(bins, coverage, held_out.rows)


def _headline(
    accuracy: float,
    bounds: tuple[float, float],
    baseline: float,
    always: Content,
    rows: float,
    origin: str,
) -> list[Html]:
    low, high = bounds
    if low > baseline:
        spared = (accuracy - baseline) / (1 - baseline)
        verdict = f"It makes {percent(spared)} fewer mistakes than "
    else:
        verdict = "It does worse than " if high < baseline else "It is not clearly better than "
    digits = int(high - low < 0.02 or high > 0.99)
    tiles = [
        (percent(accuracy), "of answers are right"),
        (f"{100 * low:.{digits}f}–{high:.{digits}%}", "is what to expect on more rows like these"),
        (percent(baseline), ["are right by ", always]),
        (counted(rows, "row"), origin),
    ]
    right = f"The model is right on {percent(accuracy)} of rows. "
    return [
        tag("p.verdict", right, verdict, always, "."),
        tag("div.tiles", (tag("p", tag("b", figure), meaning) for figure, meaning in tiles)),
    ]


def _calibration_cards(
    bins: Sequence[ReliabilityBin], coverage: Sequence[CoveragePoint], rows: float
) -> Iterator[Html]:
    yield card(
        "Can its probabilities be trusted?",
        tag("p", _calibration_verdict(bins, rows)),
        charts.reliability(bins),
        note(
            "On the dashed line, 80% sure means right 80% of the time. Larger dots hold more rows."
        ),
    )
    lines = [
        [
            percent(point.min_probability),
            *([percent(s), charts.meter(s)] for s in (point.coverage, point.precision)),
        ]
        for point in coverage
        if point.min_probability in _THRESHOLDS
    ]
    if lines:
        option = [tag("code", "--min-probability"), " or ", tag("code", "min_probability")]
        yield card(
            "If it answers only when sure",
            note("The other rows can go to a person. ", option, " sets the bar."),
            table(["At least this sure", "Rows answered", "Of those, right"], lines),
        )


def _calibration_verdict(bins: Sequence[ReliabilityBin], rows: float) -> str:
    sizes, claimed, right = np.array([(b.rows, b.probability, b.accuracy) for b in bins]).T
    gap = float(np.average(np.abs(claimed - right), weights=sizes))
    bias = float(np.average(claimed - right, weights=sizes))
    if rows < _FEW_ROWS:
        verdict = "There are too few rows to tell."
    elif gap < _CALIBRATED:
        verdict = "Yes."
    elif abs(bias) < _CALIBRATED:
        verdict = "Roughly."
    else:
        verdict = "No: it is too sure of itself." if bias > 0 else "It is too modest."
    return f"{verdict} On average they are off by {100 * gap:.1f} percentage points."
