"""What the model can promise, and what it catches at each threshold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from naively.answer.promises import Aim, ClassPromise, Promise, Target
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
# A target, its prompt and levels, and the level to open on, or the next below that is promised.
_Choices: TypeAlias = list[tuple[Target, str, Sequence[float], float]]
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


def automation_card(model: Model, label: Label | None, names: Names) -> Html:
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
