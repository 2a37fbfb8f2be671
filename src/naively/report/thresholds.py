"""The section on thresholds: what the model can promise, and a slider that controls.js drives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from naively.curves import Curve
from naively.deciding.flagging import Target, class_threshold
from naively.deciding.precision import precision_threshold, written_probability
from naively.errors import NaivelyError, Option
from naively.metrics.results import Metrics
from naively.model import Model
from naively.options import Label
from naively.report.gains import held_out_classes
from naively.report.markup import Content, Html, card, data, name, note, percent, picker, tag
from naively.report.naming import Names

_CLASSES = 30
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

    def sentence(level: float) -> Content:
        share = percent(precision_threshold(model, level).coverage)
        rest = "" if share == "100%" else ", and leave the rest to a person"
        return f"At {percent(level)} precision, it can answer {share} of rows by itself{rest}."

    chosen = _promises("Share of answers that must be right", "precision", _PRECISIONS, sentence)
    return card("How much can be automated?", chosen)


def promises_card(model: Model, label: Label, shown: str) -> Html:
    """What can be promised for one class, by the rules of `--recall` and `--precision`."""
    number, flag = int(model.classes.find([label])[0]), f"{_positive_flag(label)} "

    def recall(level: float) -> Content:
        found = class_threshold(model, number, "recall", level)
        return (
            [f"To catch {percent(level)} of ", name(shown), ", flag about "],
            f"{percent(found.flagged)} of rows, of which {percent(found.precision)} are right.",
        )

    def precision(level: float) -> Content:
        found = class_threshold(model, number, "precision", level)
        return (
            f"At {percent(level)} precision, it can flag {percent(found.flagged)} of rows by ",
            [f"itself, which catches {percent(found.recall)} of ", name(shown), "."],
        )

    return card(
        "How much can be automated?",
        _promises(
            "Share of flags that must be right", "precision", _CLASS_PRECISIONS, precision, flag
        ),
        _promises("Share that must be caught", "recall", _RECALLS, recall, flag, usual=0.8),
    )


def _promises(
    prompt: str,
    target: Target,
    levels: Sequence[float],
    sentence: Callable[[float], Content],
    flags: str = "",
    usual: float = 0.95,
) -> Html:
    """A choice of levels, each with its sentence or else the reason why it is refused.

    It starts on the highest level up to `usual` that can be promised, if there is one.
    """
    panels, granted = list[tuple[str, Content]](), []
    for level in levels:
        try:
            said, command = sentence(level), tag("code", f"{flags}--{target} {level:g}")
            why = note("Measured on held-out training rows. Predict with ", command, " for this.")
            granted.append(level)
        except NaivelyError as refusal:
            said = f"The data cannot promise {percent(level)} {target}."
            why = note(refusal.text(flags=True))
        panels.append((percent(level), [tag("p.verdict", said), why]))
    start = max((level for level in granted if level <= usual), default=usual)
    return picker(prompt, panels, levels.index(start), key=target)


def threshold_section(
    model: Model, metrics: Metrics | None, positive: Label | None, names: Names
) -> Iterator[Content]:
    """Nothing if no rows were scored. It starts on `positive`, or else on the smallest class."""
    held_out = {label: Curve.from_points(r.curve) for label, r in held_out_classes(model).items()}
    curves = metrics._curves if metrics else held_out
    if not curves or len(model.classes) < 2:
        return
    largest = sorted(curves, key=lambda label: (label != positive, -curves[label].positives))
    labels = sorted(largest[:_CLASSES], key=lambda c: (c != positive, curves[c].positives))
    rows = "tested rows" if metrics else "held-out training rows"
    yield tag(
        "p",
        "A row is flagged when its chance of a class reaches a threshold. A lower one catches "
        f"more, and wrongly flags more. The counts are of the {rows}.",
    )
    options = (tag("option", names[label]) for label in labels)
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
    if len(labels) < len(curves):
        yield note(f"Offered for the {len(labels)} largest of {len(curves):,} classes.")
    yield data([_stops(label, curves[label]) for label in labels], id="curves")


def _stops(label: Label, curve: Curve) -> dict[str, Any]:
    """A class's thresholds from the lowest up. The slider starts at the best F1."""
    kept = np.flatnonzero(np.diff(curve.flagged, prepend=0))[::-1]
    flagged, caught = curve.flagged[kept], curve.caught[kept]
    return {
        "flag": _positive_flag(label),
        "least": [written_probability(odds) for odds in curve.thresholds[kept].tolist()],
        "flagged": flagged.round(2).tolist(),
        "caught": caught.round(2).tolist(),
        "start": int(np.argmax(caught / (flagged + curve.positives))),
    }


def _positive_flag(label: Label) -> str:
    return Option("positive", str(label)).text(flags=True)
