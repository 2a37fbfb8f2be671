"""What the model can promise, and what it catches at each threshold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from naively.answer.promises import Target, class_threshold, precision_threshold
from naively.base.errors import NaivelyError, Option
from naively.base.options import Label
from naively.base.statistics import Curve
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, card, note, percent, tag
from naively.model.model import Model

_CLASSES = 30
# The log odds of 0.999999.
_SUREST = 13.8
_PRECISIONS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
_CLASS_PRECISIONS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, *_PRECISIONS)
_RECALLS = (0.5, *_PRECISIONS)
_OUTCOMES = {
    "caught": ("Caught", "for"),
    "missed": ("Missed", "against"),
    "wrong": ("Wrongly flagged", "against"),
}


def automation_card(model: Model) -> Html:
    """How much can be automated, by the rule of `--precision`."""

    def sentence(level: float) -> str:
        share = percent(precision_threshold(model, level).coverage)
        rest = "" if share == "100%" else ", and leave the rest to a person"
        return f"At {percent(level)} precision, it can answer {share} of rows by itself{rest}."

    chosen = _promises("Share of answers that must be right", "precision", _PRECISIONS, sentence)
    return card("How much can be automated?", chosen)


def promises_card(model: Model, label: Label, shown: str) -> Html:
    """What can be promised for one class, by the rules of `--recall` and `--precision`."""
    number, flag = int(model.classes.find([label])[0]), f"{_positive_flag(label)} "

    def recall(level: float) -> str:
        found = class_threshold(model, number, "recall", level)
        return (
            f"To catch {percent(level)} of {shown}, flag about {percent(found.flagged)} of rows, "
            f"of which {percent(found.precision)} are right."
        )

    def precision(level: float) -> str:
        found = class_threshold(model, number, "precision", level)
        return (
            f"At {percent(level)} precision, it can flag {percent(found.flagged)} of rows by "
            f"itself, which catches {percent(found.recall)} of {shown}."
        )

    prompt = "Share of flags that must be right"
    right = _promises(prompt, "precision", _CLASS_PRECISIONS, precision, flag)
    caught = _promises("Share that must be caught", "recall", _RECALLS, recall, flag, usual=0.8)
    return card("How much can be automated?", right, caught)


def _promises(
    prompt: str,
    target: Target,
    levels: Sequence[float],
    sentence: Callable[[float], str],
    flags: str = "",
    usual: float = 0.95,
) -> Html:
    """A choice of levels, each with its sentence or else the reason why it is refused.

    It starts on the highest level up to `usual` that can be promised, if there is one.
    """
    panels, start = {}, usual
    for level in levels:
        try:
            said, command = sentence(level), tag("code", f"{flags}--{target} {level:g}")
            why = note("Measured on held-out training rows. Predict with ", command, " for this.")
            start = level if level <= usual else start
        except NaivelyError as refusal:
            said = f"The data cannot promise {percent(level)} {target}."
            why = note(refusal.text(flags=True))
        panels[percent(level)] = tag("p.verdict", said), why
    return markup.picker(prompt, panels, levels.index(start), key=target)


def threshold_section(
    curves: Mapping[Label, Curve], rows: str, positive: Label | None, names: Names
) -> Iterator[Content]:
    """A slider over the curves of these `rows`. It starts on `positive`, or the smallest class."""
    if not curves:
        return
    largest = sorted(curves, key=lambda label: (label != positive, -curves[label].positives))
    labels = sorted(largest[:_CLASSES], key=lambda c: (c != positive, curves[c].positives))
    yield tag(
        "p",
        "A row is flagged when its chance of a class reaches a threshold. A lower one catches "
        f"more, and wrongly flags more. The counts are of the {rows}.",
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
