"""The sections on quality: from labelled rows, or else from the leave-one-out scores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from naively.answer.display import amount, counted, whole
from naively.assess.highlights import commonest
from naively.assess.measuring import reliability_bins, reliability_sums
from naively.assess.metrics import (
    Decile,
    LabelMetrics,
    Metrics,
    MultilabelMetrics,
    ReliabilityBin,
    by_decile,
    most_confused,
    most_missed,
    unseen_note,
)
from naively.assess.summary import proviso
from naively.base.options import Label
from naively.base.statistics import Curve, interval
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, card, note, percent, table, tag
from naively.export.report.thresholds import automation_card, threshold_section
from naively.model.model import Model

_FOUND_AND_RIGHT = (
    "Found: how many of its rows it catches. Right: how often that answer is correct."
)
_ASK_FOR_DATA = tag(
    "p.callout",
    "With labelled rows that the model has not seen, this page also shows a fair test, which "
    "classes are mixed up, and the worst mistakes: ",
    tag("code", "naively report MODEL DATA -o FILE"),
    " or ",
    tag("code", "model.report(path, X, y)"),
    ".",
)
_CLASSES, _LABELS = 30, 1000
# A matrix of more classes than this, or with a longer name, takes the page's full width.
_NARROW, _SHORT = 6, 14
# One of more than this is printed in smaller type.
_DENSE = 14
_LISTED = 12
_SHADES = 5
# A model with a smaller expected calibration error counts as well calibrated.
_CALIBRATED = 0.05
_FEW_ROWS = 100
# The tested and the held-out accuracy differ if they are this far apart.
_STANDARD_ERRORS = 1.96


@dataclass(frozen=True, slots=True)
class _Figures:
    """How a model did on tested rows, or on its own rows when each was left out."""

    # The words for where the rows are from, and for what the baseline answers.
    origin: str
    majority: str
    rows: float
    effective_rows: float
    accuracy: float
    baseline: float
    reliability: Sequence[ReliabilityBin]
    curves: Mapping[Label, Curve]
    # How the class of interest is ranked, if there is one and it was measured.
    deciles: Sequence[Decile]
    auc: float | None
    average_precision: float | None
    proviso: str = ""

    def ranks_against(self, auc: float | None) -> int:
        """1 or -1 if its AUC is two standard errors above or below this one, and otherwise 0."""
        if self.auc is None or auc is None:
            return 0
        # The standard error of a random order's AUC, which is the largest.
        share = self.deciles[-1].caught / self.rows
        error = 1 / math.sqrt(max(12 * self.effective_rows * share * (1 - share), 1))
        return 0 if abs(self.auc - auc) <= 2 * error else 1 if self.auc > auc else -1


def _tested(metrics: Metrics, names: Names) -> _Figures:
    return _Figures(
        origin="tested",
        majority=names[metrics.majority],
        rows=metrics.rows,
        effective_rows=metrics._effective_rows,
        accuracy=metrics.accuracy,
        baseline=metrics.baseline,
        reliability=metrics.reliability,
        curves=metrics._curves,
        deciles=metrics.lift,
        auc=next((each.auc for each in metrics.classes if each.label == metrics.positive), None),
        average_precision=metrics.average_precision,
    )


def _held_out(model: Model, positive: Label | None) -> _Figures | None:
    if not ((scores := model.held_out) and scores.rows):
        return None
    pairs = zip(model.classes, model.classes.texts, strict=True)
    rankings = {label: scores.by_class[text] for label, text in pairs if text in scores.by_class}
    curves = {label: Curve.from_points(ranking.curve) for label, ranking in rankings.items()}
    # Rows between two stored thresholds take the lower confidence.
    answers = Curve.from_points(scores.curve)
    rows, hits = np.diff([answers.flagged, answers.caught], prepend=0)
    ranking = None if positive is None else rankings.get(positive)
    return _Figures(
        origin="from training",
        majority="the largest class",
        rows=scores.rows,
        effective_rows=scores.rows * (ranking or scores).independence,
        accuracy=scores.accuracy,
        baseline=scores.baseline,
        reliability=reliability_bins(reliability_sums(answers.probabilities, rows, hits)),
        curves=curves,
        deciles=by_decile(Curve.from_points(ranking.curve)) if ranking else (),
        auc=ranking.auc if ranking else None,
        average_precision=ranking.average_precision if ranking else None,
        proviso=proviso(scores),
    )


def quality_sections(
    model: Model, metrics: Metrics | None, positive: Label | None, names: Names
) -> dict[str, Content]:
    """They lead with how `positive` is ranked, if there is such a class, and else with accuracy."""
    stored = _held_out(model, positive)
    if not (figures := _tested(metrics, names) if metrics else stored):
        unknown = tag("p.verdict", "The model holds no measure of its quality as it is now.")
        return {"Quality": [unknown, _ASK_FOR_DATA]}
    remarks: Content = note("Each row was scored as if the model had never counted it.")
    if metrics:
        remarks = _beside_held_out(model, metrics, figures, stored)
    if positive is not None and figures.deciles:
        cards = automation_card(model, positive, names), _gains(figures, names[positive])
        quality = [_ranking_lead(figures, names[positive]), remarks, tag("div.cards", cards)]
    else:
        quality = [_accuracy_lead(figures), remarks]
        if positive is not None:
            quality.append(note(f"To see how {names[positive]} is ranked, give labelled rows."))
        quality.append(automation_card(model, None, names) if len(model.classes) > 1 else None)
    rows = "tested rows" if metrics else "held-out training rows"
    curves = figures.curves if len(model.classes) > 1 else {}
    return {
        "Quality": [quality, None if metrics else _ASK_FOR_DATA],
        "Where to draw the line": threshold_section(curves, rows, positive, names),
        "Right and wrong answers": _answers(figures, metrics, names),
    }


def _accuracy_lead(figures: _Figures) -> Iterator[Html]:
    share, baseline = figures.accuracy, figures.baseline
    always = f"always answering {figures.majority}"
    low, high = interval(share, figures.effective_rows)
    if low > baseline:
        verdict = f"makes {percent((share - baseline) / (1 - baseline))} fewer mistakes"
    else:
        verdict = "does worse" if high < baseline else "is not clearly better"
    digits = int(high - low < 0.02 or high > 0.99)
    right = f"The model is right on {percent(share)} of rows{figures.proviso}."
    yield tag("p.verdict", f"{right} It {verdict} than {always}.")
    yield markup.tiles(
        (percent(share), "of answers are right"),
        (f"{100 * low:.{digits}f}–{high:.{digits}%}", "is what to expect on more rows like these"),
        (percent(baseline), f"are right by {always}"),
        (counted(figures.rows, "row"), figures.origin),
    )


def _ranking_lead(figures: _Figures, label: str) -> Iterator[Html]:
    top, positives, auc = figures.deciles[0], figures.deciles[-1].caught, figures.auc
    share, precision = positives / figures.rows, figures.average_precision
    verdict = "better" if figures.ranks_against(0.5) > 0 else "not clearly better"
    yield tag(
        "p.verdict",
        f"{percent(share)} of rows are {label}. The model ranks them {verdict} than chance: the "
        f"10% of rows that it puts first hold {percent(top.gain)} of them.",
    )
    yield markup.tiles(
        (f"×{top.lift:.1f}", "as many are caught in the first 10% as in a random 10%"),
        (f"{precision:.2f}", f"is the average precision, where guessing gives {share:.2g}"),
        None
        if auc is None
        else (f"{auc:.2f}", "is the ROC AUC, where 0.5 is chance and 1 is perfect"),
        (f"{whole(positives)} of {whole(figures.rows)}", f"rows {figures.origin} are {label}"),
    )
    yield note(
        f"Its most probable answer is right on {percent(figures.accuracy)} of rows, against "
        f"{percent(figures.baseline)} for always answering {figures.majority}."
    )


def _gains(figures: _Figures, label: str) -> Html:
    lines = (
        (
            f"{each.share:.0%}",
            whole(each.flagged),
            whole(each.caught),
            each.gain,
            f"×{each.lift:.1f}",
        )
        for each in figures.deciles
    )
    said = (
        f"With the rows sorted by their chance of {label}, the likeliest first. The lift says how "
        "many times more are caught than in as many random rows."
    )
    listed = table(["First", "Rows", "Caught", "Share", "Lift"], lines)
    return card("Working down the list", note(said), tag("div.figures", listed))


def _beside_held_out(
    model: Model, metrics: Metrics, tested: _Figures, stored: _Figures | None
) -> Iterator[Html]:
    """The held-out figures, and a warning if the tested rows seem to be those, or to be harder."""
    sizes = {each.label: each.support for each in metrics.classes if each.support}
    seen = sizes == dict(zip(model.classes, model.class_rows.tolist(), strict=True))
    harder, both = False, ""
    if stored:
        usual, spread = stored.accuracy, 1 / tested.effective_rows + 1 / stored.rows
        chance = _STANDARD_ERRORS * math.sqrt(usual * (1 - usual) * spread)
        seen |= tested.accuracy > usual + chance
        harder = tested.accuracy < usual - chance or tested.ranks_against(stored.auc) < 0
        both = f" It gets {percent(tested.accuracy)} of them right, and {percent(usual)} held out."
        said = f"For comparison, it is right on {percent(usual)} of held-out training rows"
        if stored.deciles:
            said += f", with an average precision of {stored.average_precision:.2f}"
        yield note(f"{said}.")
    if metrics.unseen:
        yield note(unseen_note(metrics))
    if seen:
        yield tag(
            "p.callout",
            f"These may be rows that the model was trained on.{both} If they are, these figures "
            "flatter it: test on rows that it has not seen.",
        )
    elif harder:
        yield tag(
            "p.callout",
            "The model does worse on these rows than on held-out training rows, as happens when "
            "data changes over time. What it promises below may not hold for rows like these.",
        )


def _answers(figures: _Figures, metrics: Metrics | None, names: Names) -> Iterator[Html]:
    """The confusion of the classes, and calibration."""
    if figures.reliability:
        confusion = _confusion_cards(metrics, names) if metrics else None
        yield tag("div.cards", confusion, _calibration(figures.reliability))
    if metrics:
        auc = "" if metrics.auc is None else f", ROC AUC {metrics.auc:.3f}"
        yield note(
            f"For specialists: log loss {metrics.log_loss:.3f}, macro F1 {metrics.macro_f1:.3f}"
            f"{auc}, expected calibration error {metrics.ece:.3f}."
        )


def _calibration(bins: Sequence[ReliabilityBin]) -> Html:
    rows, gaps = np.array([(each.rows, each.probability - each.accuracy) for each in bins]).T
    gap, bias = np.average([np.abs(gaps), gaps], axis=1, weights=rows)
    if rows.sum() < _FEW_ROWS:
        verdict = "There are too few rows to tell."
    elif gap < _CALIBRATED:
        verdict = "Yes."
    elif abs(bias) < _CALIBRATED:
        verdict = "Roughly."
    else:
        verdict = "No: it is too sure of itself." if bias > 0 else "It is too modest."
    key = "On the dashed line, 80% sure means right 80% of the time. Larger dots hold more rows."
    said = tag("p", f"{verdict} On average they are off by {100 * gap:.1f} percentage points.")
    return card("Can its probabilities be trusted?", said, markup.reliability(bins), note(key))


def _confusion_cards(metrics: Metrics, names: Names) -> Iterator[Html]:
    """The matrix, the metrics by class and, with many classes, the most common confusions."""
    classes, confused, first = metrics.classes, most_confused(metrics), None
    largest = sorted(range(len(classes)), key=lambda at: -classes[at].support)[:_CLASSES]
    labels = [classes[at].label for at in sorted(largest)]
    lengths = [len(markup.bare(names[label])) for label in labels]
    mix_ups = [
        (names[actual], names[answer], amount(n)) for actual, answer, n in confused[:_LISTED]
    ]
    if confused:
        total = counted(sum(rows for *_, rows in confused), "mistake")
        said = "The most common mix-up is {} taken for {}: {} of {}.".format(*mix_ups[0], total)
        first = tag("p", said)
    is_upright = (len(labels) > _NARROW or sum(lengths) + max(lengths) > 36) and max(lengths) > 3
    kinds = ".upright" * is_upright + ".dense" * (len(labels) > _DENSE)
    yield card(
        "What is taken for what",
        first,
        note(
            "Each line is a true class, and each column an answer. Outlined cells are right, and "
            "darker orange marks more mistakes."
        ),
        tag("div.scroll", tag(f"table.matrix{kinds}", _matrix(metrics, labels, names)), tabindex=0),
        markup.largest("Drawn", len(labels), len(classes)),
        wide=len(labels) > _NARROW or max(lengths) > _SHORT,
    )
    listed = most_missed(metrics, _LISTED)
    lines = ((names[c.label], amount(c.support), c.recall, c.precision) for c in listed)
    which = f"The {len(listed)} of {len(classes):,} classes with the most rows missed."
    yield card(
        "Class by class",
        note(_FOUND_AND_RIGHT),
        table(["Class", "Rows", "Found", "Right"], lines),
        note(which) if len(listed) < len(classes) else None,
    )
    if len(labels) > _NARROW and confused:
        yield card("The most common mix-ups", table(["True class", "Answer", "Rows"], mix_ups))


def _matrix(metrics: Metrics, labels: list[Label], names: Names) -> Iterator[Html]:
    head = (tag("th", tag("span", names[label]), scope="col") for label in labels)
    yield tag("tr", tag("td.corner", "answer →\ntrue ↓"), head)
    worst = max((n for a, p, n in most_confused(metrics) if {a, p} <= set(labels)), default=0)
    for actual in labels:
        line, cells = metrics.confusion.get(actual, {}), []
        for answer in labels:
            count = line.get(answer, 0)
            # A right cell is shaded by its share of its line, and a wrong one against the worst.
            kind, full = ("right", sum(line.values())) if answer == actual else ("wrong", worst)
            shade = math.ceil(_SHADES * count / full) if count else 0
            cells.append(tag(f"td.{kind}.shade{shade}", amount(count) if count else "·"))
        yield tag("tr", tag("th", names[actual], scope="row"), cells)


def multilabel_sections(
    model: Model, metrics: MultilabelMetrics | None, names: Names
) -> dict[str, Content]:
    tested, lines = {each.label: each for each in metrics.labels} if metrics else {}, []
    for number in commonest(model, _LABELS):
        label, cut = model.labels[number], model.tuning.cut(model.labels.texts[number])
        each = tested.get(label, LabelMetrics(label, 0, None, None, 0))
        found = (each.recall, each.precision, whole(each.support)) if metrics else ()
        lines.append((names[label], *found, whole(model.tally.weights[number]), percent(cut)))
    header = ["Label", *(["Found", "Right", "Test rows"] if metrics else [])]
    listed = table([*header, "Training rows", "Threshold"], lines)
    key = "A row gets a label when its chance reaches the threshold."
    each_label = [
        note(f"{_FOUND_AND_RIGHT} {key}" if metrics else key),
        tag("div.card", tag("div.scroll.labels", listed, tabindex=0)),
        markup.largest("Listed", len(lines), len(model.labels), "labels"),
    ]
    return {"Quality": _multilabel_lead(model, metrics), "Each label": each_label}


def _multilabel_lead(model: Model, metrics: MultilabelMetrics | None) -> Iterator[Html]:
    if metrics is None:
        if (scores := model.held_out) and scores.micro_f1 is not None:
            yield tag(
                "p.verdict",
                f"On held-out training rows, the model scores {percent(scores.micro_f1)}. That is "
                "its micro F1, which counts both missed labels and wrong ones.",
            )
        yield note("Give the report labelled test rows to see how well each label is found.")
        return
    right, found = percent(metrics.precision), percent(metrics.recall)
    finds = f"The model finds {found} of the rows' labels"
    yield tag("p.verdict", f"{finds}, and {right} of the labels that it gives are right.")
    yield markup.tiles(
        (found, "of the true labels are found"),
        (right, "of the labels given are right"),
        (percent(metrics.accuracy), "of rows get all their labels, and no other"),
        (counted(metrics.rows, "row"), "tested"),
    )
    if metrics.reliability:
        yield _calibration(metrics.reliability)
    yield note(
        f"For specialists: micro F1 {metrics.micro_f1:.1%}, macro F1 {metrics.macro_f1:.1%}, "
        f"precision at 1 of {metrics.precision_at_1:.1%}, precision at 5 of "
        f"{metrics.precision_at_5:.1%}."
    )
