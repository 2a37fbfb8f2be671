"""Small SVG charts. Colour is never the only cue: a mark's side carries the same meaning."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from naively.metrics.results import ReliabilityBin
from naively.report.markup import DECISIVE, Content, Html, at, factor, joined, percent, tag

_REACHES = (2.25, 4, 9, 25, 100)


@dataclass(frozen=True, slots=True)
class Scale:
    """Log odds from -reach to reach, as positions from 0 to 1."""

    reach: float

    @classmethod
    def holding(cls, log_odds: Iterable[float]) -> Scale:
        """The shortest scale that holds these. Every scale has round numbers at its ticks."""
        most = max(map(abs, log_odds), default=0)
        return cls(next((r for r in map(math.log, _REACHES) if r >= most), DECISIVE))

    def place(self, log_odds: float) -> float:
        return 0.5 + min(max(log_odds / self.reach, -1), 1) / 2

    def ticks(self) -> list[float]:
        steps = 3 if self.reach == DECISIVE else 2
        return [self.reach * (step / steps) for step in range(-steps, steps + 1)]


def side(log_odds: float) -> str:
    """The CSS class that colours a mark."""
    return "for" if log_odds > 0 else "against"


def meter(share: float) -> Html:
    """A bar that is filled to a share."""
    return tag("svg.meter", tag("rect", width=at(share), height="100%"), aria_hidden="true")


def metered(share: float | None) -> Content:
    """A table's cell for a share: its figure above its meter."""
    return "–" if share is None else [percent(share), meter(share)]


def bars(scale: Scale, lines: Iterable[tuple[Content, float, str | None]]) -> Html:
    """Bars to the left and right of no effect, from names, log odds and tooltips."""
    rows = []
    for label, log_odds, hint in lines:
        start, end = sorted((0.5, scale.place(log_odds)))
        bar = tag(f"rect.{side(log_odds)}", x=at(start), width=at(end - start), y=4, height=14)
        chart = tag("svg", bar, _vertical("axis", 0.5), aria_hidden="true")
        rows.append(tag("li", tag("span", label), chart, tag("b", factor(log_odds)), title=hint))
    return tag("ul.bars", rows)


def steps(scale: Scale, names: Sequence[str], log_odds: Sequence[float]) -> Html:
    """Vertical bars for values in order, with the first, the middle and the last named below."""
    width, marks = 1 / len(names), []
    for number, (label, odds) in enumerate(zip(names, log_odds, strict=True)):
        top, bottom = sorted((0.5, 1 - scale.place(odds)))
        box = {"x": at((number + 0.06) * width), "width": at(0.88 * width)}
        bar = tag(f"rect.{side(odds)}", **box, y=at(top), height=at(bottom - top))
        target = tag("rect.target", **box, height="100%")
        marks.append(tag("g", tag("title", f"{label}: {factor(odds)}"), target, bar))
    ticks = [(1 - scale.place(tick), factor(tick)) for tick in scale.ticks()]
    named = (0, len(names) // 2, len(names) - 1)
    summary = "; ".join(f"{names[n]}: {factor(log_odds[n])}" for n in named)
    content = _gridlines(ticks), marks, _horizontal("axis", 0.5)
    chart = tag("svg", content, role="img", aria_label=summary)
    return tag("div.steps", chart, tag("p", (tag("span", names[n]) for n in named)))


def ruler(scale: Scale) -> Html:
    """The numbers above a nomogram."""
    ticks = (tag("text", factor(t), x=at(scale.place(t)), y=14) for t in scale.ticks())
    return tag("svg.ruler", ticks, aria_hidden="true")


def span(scale: Scale, names: Sequence[str], log_odds: Sequence[float]) -> Html:
    """One line of a nomogram: a dot for each value, and the names of those at its ends."""
    marks = [_vertical("grid" if tick else "axis", scale.place(tick)) for tick in scale.ticks()]
    low, high = min(0, *log_odds), max(0, *log_odds)
    reach = {"x1": at(scale.place(low)), "x2": at(scale.place(high))}
    marks.append(tag("line.reach", **reach, y1="50%", y2="50%"))
    for label, odds in zip(names, log_odds, strict=True):
        hint = tag("title", f"{label}: {factor(odds)}")
        marks.append(tag(f"circle.{side(odds)}", hint, cx=at(scale.place(odds)), cy="50%", r=5))

    def end(odds: float) -> Html:
        if factor(odds) == factor(0):
            return tag("span")
        value = tag("bdi", names[log_odds.index(odds)])
        return tag("span", value, " ", tag("b", f"({factor(odds)})"))

    return joined([end(low), tag("svg", marks, aria_hidden="true"), end(high)])


def reliability(bins: Sequence[ReliabilityBin]) -> Html:
    """A reliability diagram: accuracy against confidence. A dot's area is its rows."""
    ticks = (0, 0.25, 0.5, 0.75, 1)
    marks: list[Content] = [_gridlines([(1 - tick, percent(tick)) for tick in ticks])]
    for tick in ticks:
        marks += _vertical("grid", tick), tag("text", percent(tick), x=at(tick), y="100%", dy=20)
    marks.append(tag("line.ideal", x1=0, y1="100%", x2="100%", y2=0))
    marks.append(tag("text.aside", "too modest", x="24%", y="15%"))
    marks.append(tag("text.aside", "too sure", x="80%", y="90%"))
    marks.append(tag("text", "how sure it was", x="50%", y="100%", dy=38))
    marks.append(tag("text.heading", "how often it was right", x=-40, y=-16))
    total, hints = sum(each.rows for each in bins), []
    for each in bins:
        share = each.rows / total
        hints.append(
            f"{percent(each.probability)} sure and {percent(each.accuracy)} right, "
            f"on {percent(share)} of rows"
        )
        x, y, radius = at(each.probability), at(1 - each.accuracy), max(13 * math.sqrt(share), 3)
        marks.append(tag("line.gap", x1=x, x2=x, y1=y, y2=at(1 - each.probability)))
        marks.append(tag("circle.for", tag("title", hints[-1]), cx=x, cy=y, r=f"{radius:.1f}"))
    return tag("div.reliability", tag("svg", marks, role="img", aria_label="; ".join(hints)))


def _vertical(kind: str, x: float) -> Html:
    return tag(f"line.{kind}", x1=at(x), x2=at(x), y2="100%")


def _horizontal(kind: str, y: float) -> Html:
    return tag(f"line.{kind}", x2="100%", y1=at(y), y2=at(y))


def _gridlines(ticks: Iterable[tuple[float, str]]) -> Html:
    """Lines across a chart, each with its number on the left."""
    return joined(
        (_horizontal("grid", y), tag("text.level", label, x=-7, y=at(y), dy=4))
        for y, label in ticks
    )
