"""The sections on quality, promises and thresholds: from labelled rows, or else held-out ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from naively.answer.display import amount, counted, whole
from naively.answer.promises import Aim, ClassPromise, Metric, Promise
from naively.assess import metrics
from naively.assess.highlights import commonest
from naively.assess.measuring import reliability_bins, reliability_sums
from naively.assess.metrics import Decile, LabelMetrics, Metrics, MultilabelMetrics, ReliabilityBin
from naively.assess.summary import proviso
from naively.base.errors import NaivelyError, Option
from naively.base.options import Label
from naively.base.statistics import Curve, interval
from naively.base.types import Record
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, card, note, percent, table, tag
from naively.model import Model

_RATES_KEY = "Found: how many of its rows it catches. Right: how often that answer is correct."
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
# The log odds of 0.999999.
_SUREST = 13.8
_PRECISIONS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
_CLASS_PRECISIONS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, *_PRECISIONS)
# A target, its prompt and levels, and the level to open on, or the next below that is promised.
_Choices: TypeAlias = list[tuple[Metric, str, Sequence[float], float]]
_FOR_ALL: _Choices = [("precision", "Share of answers that must be right", _PRECISIONS, 0.95)]
_FOR_ONE_CLASS: _Choices = [
    ("precision", "Share of flags that must be right", _CLASS_PRECISIONS, 0.95),
    ("recall", "Share that must be caught", (0.5, *_PRECISIONS), 0.8),
]
_OUTCOMES = {
    "caught": ("Caught", "for"),
    "missed": ("Missed", "against"),
    "wrong": ("Wrongly flagged", "against"),
}


class _Figures(Record):
    """How a model did on tested rows, or on its own rows when each was left out."""

    # The words before and after "rows" that say which they are, and what the baseline answers.
    kind: str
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


def _tested(test: Metrics, names: Names) -> _Figures:
    return _Figures(
        kind="tested",
        origin="tested",
        majority=names[test.majority],
        rows=test.rows,
        effective_rows=test._effective_rows,
        accuracy=test.accuracy,
        baseline=test.baseline,
        reliability=test.reliability,
        curves=test._curves,
        deciles=test.lift,
        auc=next((each.auc for each in test.classes if each.label == test.positive), None),
        average_precision=test.average_precision,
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
        kind="held-out training",
        origin="from training",
        majority="the largest class",
        rows=scores.rows,
        effective_rows=scores.rows * (ranking or scores).independence,
        accuracy=scores.accuracy,
        baseline=scores.baseline,
        reliability=reliability_bins(reliability_sums(answers.probabilities, rows, hits)),
        curves=curves,
        deciles=metrics.by_decile(Curve.from_points(ranking.curve)) if ranking else (),
        auc=ranking.auc if ranking else None,
        average_precision=ranking.average_precision if ranking else None,
        proviso=proviso(scores),
    )


def quality_sections(
    model: Model, test: Metrics | None, positive: Label | None, names: Names
) -> dict[str, Content]:
    """They lead with how `positive` is ranked, if there is such a class, and else with accuracy."""
    stored = _held_out(model, positive)
    if not (figures := _tested(test, names) if test else stored):
        unknown = tag("p.verdict", "The model holds no measure of its quality as it is now.")
        return {"Quality": [unknown, _ASK_FOR_DATA]}
    remarks: Content = note("Each row was scored as if the model had never counted it.")
    if test:
        remarks = _beside_held_out(model, test, figures, stored)
    if positive is not None and figures.deciles:
        cards = _automation(model, positive, names), _gains(figures, names[positive])
        quality = [_ranking_lead(figures, names[positive]), remarks, tag("div.cards", cards)]
    else:
        quality = [_accuracy_lead(figures), remarks]
        if positive is not None:
            quality.append(note(f"To see how {names[positive]} is ranked, give labelled rows."))
        quality.append(_automation(model, None, names) if len(model.classes) > 1 else None)
    has_curves = figures.curves and len(model.classes) > 1
    return {
        "Quality": [quality, None if test else _ASK_FOR_DATA],
        "Where to draw the line": _slider(figures, positive, names) if has_curves else None,
        "Right and wrong answers": _answers(figures, test, names),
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
    auc_key = "is the ROC AUC, where 0.5 is chance and 1 is perfect"
    yield markup.tiles(
        (f"×{top.lift:.1f}", "as many are caught in the first 10% as in a random 10%"),
        (f"{precision:.2f}", f"is the average precision, where guessing gives {share:.2g}"),
        None if auc is None else (f"{auc:.2f}", auc_key),
        (f"{whole(positives)} of {whole(figures.rows)}", f"rows {figures.origin} are {label}"),
    )
    yield note(
        f"Its most probable answer is right on {percent(figures.accuracy)} of rows, against "
        f"{percent(figures.baseline)} for always answering {figures.majority}."
    )


def _gains(figures: _Figures, label: str) -> Html:
    lines = []
    for each in figures.deciles:
        counts = whole(each.flagged), whole(each.caught)
        lines.append((f"{each.share:.0%}", *counts, each.gain, f"×{each.lift:.1f}"))
    said = (
        f"With the rows sorted by their chance of {label}, the likeliest first. The lift says how "
        "many times more are caught than in as many random rows."
    )
    listed = table(["First", "Rows", "Caught", "Share", "Lift"], lines)
    return card("Working down the list", note(said), tag("div.figures", listed))


def _automation(model: Model, label: Label | None, names: Names) -> Html:
    """What `--precision` promises for all answers, or it and `--recall` for one class."""
    choices = _FOR_ALL if label is None else _FOR_ONE_CLASS
    flags, pickers = "" if label is None else f"{_positive_flag(label)} ", []
    for target, prompt, levels, usual in choices:
        panels, start = {}, usual
        for level in levels:
            try:
                said = _worded(Aim(model, target, level, label).promise(), percent(level), names)
                command = "Predict with ", tag("code", f"{flags}--{target} {level:g}"), " for this."
                why = note("Measured on held-out training rows. ", command)
                start = level if level <= usual else start
            except NaivelyError as refusal:
                said = f"The data cannot promise {percent(level)} {target}."
                why = note(refusal.text(flags=True))
            panels[percent(level)] = tag("p.verdict", said), why
        pickers.append(markup.picker(prompt, panels, levels.index(start), key=target))
    return card("How much can be automated?", pickers)


def _worded(found: Promise | ClassPromise, asked: str, names: Names) -> str:
    if isinstance(found, Promise):
        share = percent(found.coverage)
        rest = "" if share == "100%" else ", and leave the rest to a person"
        return f"At {asked} precision, it can answer {share} of rows by itself{rest}."
    rows, right, caught = map(percent, (found.flagged, found.precision, found.recall))
    if found.target == "recall":
        flag = f"flag about {rows} of rows, of which {right} are right"
        return f"To catch {asked} of {names[found.positive]}, {flag}."
    flag = f"flag {rows} of rows by itself, which catches {caught} of {names[found.positive]}"
    return f"At {asked} precision, it can {flag}."


def _slider(figures: _Figures, positive: Label | None, names: Names) -> Iterator[Content]:
    """A slider over each class's curve. It starts on `positive`, or the smallest class."""
    curves = figures.curves
    largest = sorted(curves, key=lambda label: (label != positive, -curves[label].positives))
    labels = sorted(largest[:_CLASSES], key=lambda c: (c != positive, curves[c].positives))
    yield tag(
        "p",
        "A row is flagged when its chance of a class reaches a threshold. A lower one catches "
        f"more, and wrongly flags more. The counts are of the {figures.kind} rows.",
    )
    options = (tag("option", markup.bare(names[label])) for label in labels)
    outcomes = (
        tag("li", tag("span", text), tag(f"progress.{side}", aria_hidden="true"), tag("b", id=key))
        for key, (text, side) in _OUTCOMES.items()
    )
    yield tag(
        "div.card",
        tag("label.pick", "Flag rows as ", tag("select", options, id="flagged-class")),
        tag("label", "when their chance is at least ", tag("b", id="least"), for_="threshold"),
        tag("input", type="range", id="threshold", autocomplete="off"),
        tag("p.ends.note", tag("span", "← flag more"), tag("span", "flag fewer →")),
        tag("noscript", "The slider needs JavaScript."),
        tag("div", tag("ul.bars", outcomes), tag("p", id="outcome"), aria_live="polite"),
        note("Predict with ", tag("code", id="flags"), " for this."),
        id="slider",
    )
    yield markup.largest("Offered", len(labels), len(curves))
    yield markup.data([_stops(label, curves[label]) for label in labels], id="curves")


def _stops(label: Label, curve: Curve) -> dict[str, Any]:
    """A class's thresholds from the lowest up. The slider starts at the best F1."""
    kept = np.flatnonzero(np.diff(curve.flagged, prepend=0))[::-1]
    # The first flags every row. The others must be probabilities that a flag can be given.
    kept = np.append(kept[:1], kept[1:][np.abs(curve.thresholds[kept[1:]]) <= _SUREST])
    flagged, caught = curve.flagged[kept], curve.caught[kept]
    return {
        "flag": _positive_flag(label),
        "least": ["0", *map(_just_under, curve.thresholds[kept[1:]].tolist())],
        "flagged": flagged.round(2).tolist(),
        "caught": caught.round(2).tolist(),
        "start": int(np.argmax(caught / (flagged + curve.positives))),
    }


def _just_under(log_odds: float) -> str:
    """Their probability, rounded down so that the row which has it is still flagged."""
    digits = 4 + math.ceil(abs(log_odds) / math.log(10))
    probability = math.floor(10**digits / (1 + math.exp(-log_odds))) / 10**digits
    return f"{probability:.{digits}f}".rstrip("0")


def _positive_flag(label: Label) -> str:
    return Option("positive", str(label)).text(flags=True)


def _beside_held_out(
    model: Model, test: Metrics, tested: _Figures, stored: _Figures | None
) -> Iterator[Html]:
    """The held-out figures, and a warning if the tested rows seem to be those, or to be harder."""
    sizes = {each.label: each.support for each in test.classes if each.support}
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
    if test.unseen:
        yield note(metrics.unseen_note(test))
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


def _answers(figures: _Figures, test: Metrics | None, names: Names) -> Iterator[Html]:
    """The confusion of the classes, and calibration."""
    if figures.reliability:
        confusion = _confusion_cards(test, names) if test else None
        yield tag("div.cards", confusion, _calibration(figures.reliability))
    if test:
        auc = "" if test.auc is None else f", ROC AUC {test.auc:.3f}"
        yield note(
            f"For specialists: log loss {test.log_loss:.3f}, macro F1 {test.macro_f1:.3f}"
            f"{auc}, expected calibration error {test.ece:.3f}."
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


def _confusion_cards(test: Metrics, names: Names) -> Iterator[Html]:
    """The matrix, the metrics by class and, with many classes, the most common confusions."""
    classes, confused, first = test.classes, metrics.most_confused(test), None
    largest = sorted(range(len(classes)), key=lambda at: -classes[at].support)[:_CLASSES]
    labels = [classes[at].label for at in sorted(largest)]
    lengths = [len(markup.bare(names[label])) for label in labels]
    mix_ups = [(names[true], names[given], amount(n)) for true, given, n in confused[:_LISTED]]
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
        tag("div.scroll", tag(f"table.matrix{kinds}", _matrix(test, labels, names)), tabindex=0),
        markup.largest("Drawn", len(labels), len(classes)),
        wide=len(labels) > _NARROW or max(lengths) > _SHORT,
    )
    listed = metrics.most_missed(test, _LISTED)
    lines = ((names[c.label], amount(c.support), c.recall, c.precision) for c in listed)
    which = f"The {len(listed)} of {len(classes):,} classes with the most rows missed."
    yield card(
        "Class by class",
        note(_RATES_KEY),
        table(["Class", "Rows", "Found", "Right"], lines),
        note(which) if len(listed) < len(classes) else None,
    )
    if len(labels) > _NARROW and confused:
        yield card("The most common mix-ups", table(["True class", "Answer", "Rows"], mix_ups))


def _matrix(test: Metrics, labels: list[Label], names: Names) -> Iterator[Html]:
    head = (tag("th", tag("span", names[label]), scope="col") for label in labels)
    yield tag("tr", tag("td.corner", "answer →\ntrue ↓"), head)
    worst = max((n for a, p, n in metrics.most_confused(test) if {a, p} <= set(labels)), default=0)
    for actual in labels:
        line, cells = test.confusion.get(actual, {}), []
        for answer in labels:
            count = line.get(answer, 0)
            # A right cell is shaded by its share of its line, and a wrong one against the worst.
            kind, full = ("right", sum(line.values())) if answer == actual else ("wrong", worst)
            shade = math.ceil(_SHADES * count / full) if count else 0
            cells.append(tag(f"td.{kind}.shade{shade}", amount(count) if count else "·"))
        yield tag("tr", tag("th", names[actual], scope="row"), cells)


def multilabel_sections(
    model: Model, test: MultilabelMetrics | None, names: Names
) -> dict[str, Content]:
    tested, lines = {each.label: each for each in test.labels} if test else {}, []
    for number in commonest(model, _LABELS):
        label, cut = model.labels[number], model.tuning.cut(model.labels.texts[number])
        each = tested.get(label, LabelMetrics(label, 0, None, None, 0))
        found = (each.recall, each.precision, whole(each.support)) if test else ()
        lines.append((names[label], *found, whole(model.tally.weights[number]), percent(cut)))
    header = ["Label", *(["Found", "Right", "Test rows"] if test else [])]
    listed = table([*header, "Training rows", "Threshold"], lines)
    key = "A row gets a label when its chance reaches the threshold."
    each_label = [
        note(f"{_RATES_KEY} {key}" if test else key),
        tag("div.card", tag("div.scroll.labels", listed, tabindex=0)),
        markup.largest("Listed", len(lines), len(model.labels), "labels"),
    ]
    return {"Quality": _multilabel_lead(model, test), "Each label": each_label}


def _multilabel_lead(model: Model, test: MultilabelMetrics | None) -> Iterator[Html]:
    if test is None:
        if (scores := model.held_out) and scores.rows:
            yield tag(
                "p.verdict",
                f"On held-out training rows, the model scores {percent(scores.micro_f1 or 0)}. "
                "That is its micro F1, which counts both missed labels and wrong ones.",
            )
        yield note("Give the report labelled test rows to see how well each label is found.")
        return
    right, found = percent(test.precision), percent(test.recall)
    finds = f"The model finds {found} of the rows' labels"
    yield tag("p.verdict", f"{finds}, and {right} of the labels that it gives are right.")
    yield markup.tiles(
        (found, "of the true labels are found"),
        (right, "of the labels given are right"),
        (percent(test.accuracy), "of rows get all their labels, and no other"),
        (counted(test.rows, "row"), "tested"),
    )
    if test.reliability:
        yield _calibration(test.reliability)
    yield note(
        f"For specialists: micro F1 {test.micro_f1:.1%}, macro F1 {test.macro_f1:.1%}, "
        f"precision at 1 of {test.precision_at_1:.1%}, precision at 5 of "
        f"{test.precision_at_5:.1%}."
    )
