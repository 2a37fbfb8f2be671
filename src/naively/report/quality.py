"""The section on quality: from labelled rows, or else from what the model found in training."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from naively.display.formatting import counted
from naively.intervals import interval
from naively.metrics.results import CoveragePoint, Metrics, ReliabilityBin
from naively.model import LeaveOneOutScores, Model
from naively.report import charts
from naively.report.confusion import confusion_cards
from naively.report.markup import Content, Html, card, name, note, table, tag
from naively.report.wording import percent

_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_BINS = 10
# Probabilities that are off by less than this, on average, can be taken as they are.
_HONEST = 0.05
_FEW_ROWS = 100


def quality_section(model: Model, metrics: Metrics | None) -> Iterator[Content]:
    if metrics:
        yield from _tested(model, metrics)
        return
    if held_out := model.held_out:
        yield from _self_tested(model, held_out)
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
        yield note(
            f"Counted as wrong: {counted(metrics.unseen, 'row')} of a class not in training."
        )
    trust = _trust(metrics.reliability, metrics.coverage, metrics.rows)
    yield tag("div.cards", confusion_cards(metrics), trust)
    auc = "" if metrics.auc is None else f", ROC AUC {metrics.auc:.3f}"
    yield note(
        f"For specialists: log loss {metrics.log_loss:.3f}, macro F1 {metrics.macro_f1:.3f}{auc}, "
        f"expected calibration error {metrics.ece:.3f}."
    )


def _self_tested(model: Model, held_out: LeaveOneOutScores) -> Iterator[Content]:
    rows, always = held_out.rows, "always answering the largest class"
    bounds = interval(held_out.accuracy, rows * held_out.independence)
    yield _headline(
        held_out.accuracy, bounds, held_out.baseline, always, rows, "from training, each different"
    )
    yield note(
        "Each was scored as if the model had never counted it, or any copy of it.",
        " The model was also tuned on these rows, so new ones may do a little worse."
        if model.tuning.fitted
        else None,
    )
    if held_out.curve:
        yield tag("div.cards", _trust(*_from_curve(held_out), rows))


def _from_curve(held_out: LeaveOneOutScores) -> tuple[list[ReliabilityBin], list[CoveragePoint]]:
    """Reliability and coverage, taking the rows between two points to be as sure as the second."""
    margins, reached, right = np.array(held_out.curve).T
    sureness = np.exp(-np.logaddexp(0, -margins))
    rows, hits = np.diff(reached, prepend=0), np.diff(right, prepend=0)
    places = np.minimum(sureness * _BINS, _BINS - 1).astype(np.intp)
    sums = np.array([np.bincount(places, x, _BINS) for x in (rows, rows * sureness, hits)])
    bins = [
        ReliabilityBin(at / _BINS, (at + 1) / _BINS, size, said / size, correct / size)
        for at, (size, said, correct) in enumerate(sums.T.tolist())
        if size
    ]
    cuts = [
        CoveragePoint(least, min(size / held_out.rows, 1), hits[sureness >= least].sum() / size)
        for least in _THRESHOLDS
        if (size := rows[sureness >= least].sum())
    ]
    return bins, cuts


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
    return [
        tag(
            "p.verdict",
            f"The model is right on {percent(accuracy)} of rows. ",
            verdict,
            always,
            ".",
        ),
        tag("div.tiles", (tag("p", tag("b", figure), meaning) for figure, meaning in tiles)),
    ]


def _trust(
    bins: Sequence[ReliabilityBin], cuts: Sequence[CoveragePoint], rows: float
) -> Iterator[Html]:
    yield card(
        "Can its probabilities be trusted?",
        tag("p", _honesty(bins, rows)),
        charts.reliability(bins),
        note(
            "On the dashed line, 80% sure means right 80% of the time. Larger dots hold more rows."
        ),
    )
    lines = [
        [
            percent(cut.min_probability),
            *([percent(s), charts.meter(s)] for s in (cut.coverage, cut.precision)),
        ]
        for cut in cuts
        if cut.min_probability in _THRESHOLDS
    ]
    if lines:
        yield card(
            "If it answers only when sure",
            note(
                "The other rows can go to a person. ",
                tag("code", "--min-probability"),
                " sets the bar.",
            ),
            table(["At least this sure", "Rows answered", "Of those, right"], lines),
        )


def _honesty(bins: Sequence[ReliabilityBin], rows: float) -> str:
    sizes, claimed, right = np.array([(b.rows, b.probability, b.accuracy) for b in bins]).T
    gap = float(np.average(np.abs(claimed - right), weights=sizes))
    lean = float(np.average(claimed - right, weights=sizes))
    if rows < _FEW_ROWS:
        verdict = "There are too few rows to tell."
    elif gap < _HONEST:
        verdict = "Yes."
    elif abs(lean) < _HONEST:
        verdict = "Roughly."
    else:
        verdict = "No: it is too sure of itself." if lean > 0 else "It is too modest."
    return f"{verdict} On average they are off by {100 * gap:.1f} percentage points."
