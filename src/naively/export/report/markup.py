"""The report's building blocks: escaped HTML, readable names and numbers, and small SVG charts."""

import html
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import msgspec

from naively.answer import display
from naively.answer.display import DECISIVE, clipped, counted, distinct, factor
from naively.assess.metrics import ReliabilityBin
from naively.base.errors import inert, some
from naively.base.options import Label
from naively.model import Model
from naively.schema import canonical
from naively.schema.numbers import ANSWERS, number_readings

_VOID = {"input", "meta"}
# Unicode's marks around text that has a direction of its own. In HTML they are a <bdi> element.
_ISOLATES = "\u2068\u2069"
_AS_ELEMENT = str.maketrans(dict(zip(_ISOLATES, ("<bdi>", "</bdi>"), strict=True)))
_NAMED = 8
_REACHES = (2.25, 4, 9, 25, 100)


class Html(str):
    """Markup that is safe to put in a page as it is."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(element: str, /, *content: Content, **attributes: object) -> Html:
    """An element. `"p.note"` has the class note, and `aria_label=` is written aria-label.

    `for_=` is written for. An attribute that is None or False is left out, and a float is written
    as a percentage: charts are laid out in shares of their size, so that their text never shrinks.
    """
    element, *classes = element.split(".")
    written = ""
    for key, value in {"class": " ".join(classes) or None, **attributes}.items():
        if value is not None and value is not False:
            text = "" if value is True else f"{value:.1%}" if isinstance(value, float) else value
            written += f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(text))}"'
    end = "" if element in _VOID else f"{joined(content)}</{element}>"
    return Html(f"<{element}{written}>{end}")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(html.escape(content, quote=False).translate(_AS_ELEMENT))
    return Html("".join(map(joined, content or ())))


def isolated(text: str) -> str:
    """Users' text to put in a sentence, which it then cannot reorder if it runs right to left."""
    return text.join(_ISOLATES)


def bare(text: str) -> str:
    """What was `isolated`, for a place that holds no elements."""
    return text.strip(_ISOLATES)


def name(value: object) -> str:
    return isolated(clipped(value))


Names: TypeAlias = Mapping[Label, str]


def class_names(model: Model, others: Iterable[Label] = ()) -> Names:
    """A name for each class and other label. Bare ones, such as 1 or yes, follow their column's."""
    labels = list(dict.fromkeys([*model.classes, *others]))
    names, column = distinct([str(label) for label in labels]), model.schema.label
    texts = map(canonical, model.classes)
    if column and all(text.lower() in ANSWERS or number_readings(text) for text in texts):
        names = [f"{inert(column, display.PAGE_WIDTH // 2)} = {name}" for name in names]
    return dict(zip(labels, map(isolated, names), strict=True))


def percent(share: float) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def chance(probability: float) -> str:
    """A predicted probability. It is never shown as 100%, since it reaches 1 only by rounding."""
    return percent(min(probability, 0.9999))


def data(value: object, *, id: str) -> Html:
    """JSON for a script to read. With "<" escaped, users' text cannot close the element."""
    text = msgspec.json.encode(value).decode().replace("<", "\\u003c")
    return tag("script", Html(text), type="application/json", id=id)


def note(*content: Content) -> Html:
    return tag("p.note", content)


def listing(lead: str, names: Sequence[str]) -> Html | None:
    """A note that names what the page leaves out, if it leaves out any."""
    return note(f"{lead}: {some(names, _NAMED)}.") if names else None


def not_shown(count: int, noun: str) -> Html | None:
    return note(f"Not shown: {counted(count, noun)}.") if count else None


def largest(verb: str, shown: int, total: int, nouns: str = "classes") -> Html | None:
    """A note that only the largest classes are shown, unless that is all of them."""
    said = f"{verb} for the {shown:,} largest of {total:,} {nouns}."
    return note(said) if shown < total else None


def card(title: Content, *content: Content, wide: bool = False) -> Html:
    return tag("div.card.wide" if wide else "div.card", tag("h3", title), content)


def tiles(*figures: tuple[str, str] | None) -> Html:
    """Large figures side by side, each above its meaning."""
    return tag("div.tiles", (tag("p", tag("b", each[0]), each[1]) for each in figures if each))


def picker(prompt: str, panels: Mapping[str, Content], start: int = 0, *, key: str) -> Html:
    """Named panels, of which the reader sees the one that they choose."""
    options = (tag("option", bare(title), selected=at == start) for at, title in enumerate(panels))
    choice = tag("label.pick", prompt, " ", tag("select", options, id=key, autocomplete="off"))
    shown = (tag("div.panel", each, hidden=at != start) for at, each in enumerate(panels.values()))
    return tag("div.picker", choice, shown)


def table(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> Html:
    """A table in which the first cell of each row names it. A number is a share, and gets a bar."""

    def cell(value: str | float | None) -> Content:
        if value is None:
            return "–"
        return value if isinstance(value, str) else [percent(value), meter(value)]

    head = tag("tr", (tag("th", title, scope="col") for title in header))
    body = (
        tag("tr", tag("th", cell(first), scope="row"), (tag("td", cell(each)) for each in rest))
        for first, *rest in rows
    )
    return tag("table", tag("thead", head), tag("tbody", body))


def meter(share: float) -> Html:
    """A bar that is filled to a share."""
    return tag("svg.meter", tag("rect", width=float(share), height=1.0), aria_hidden="true")


def side(log_odds: float) -> str:
    """The CSS class that colours a mark."""
    return "for" if log_odds > 0 else "against"


class _Scale:
    """The shortest range of log odds that holds the given ones, and has round numbers as ticks."""

    def __init__(self, log_odds: Iterable[float]) -> None:
        most = max(map(abs, log_odds), default=0)
        self._reach = next((r for r in map(math.log, _REACHES) if r >= most), DECISIVE)
        steps = 3 if self._reach == DECISIVE else 2
        ticks = (self._reach * (step / steps) for step in range(-steps, steps + 1))
        self.ticks = {self.place(tick): factor(tick) for tick in ticks}

    def place(self, log_odds: float) -> float:
        """A position from 0 to 1."""
        return 0.5 + min(max(log_odds / self._reach, -1), 1) / 2


def bars(lines: Sequence[tuple[str, float, str | None]]) -> Html | None:
    """Bars to the left and right of no effect, from names, log odds and tooltips."""
    scale, rows = _Scale(log_odds for _, log_odds, _ in lines), []
    for label, log_odds, hint in lines:
        start, end = sorted((0.5, scale.place(log_odds)))
        bar = tag(f"rect.{side(log_odds)}", x=start, width=end - start, y=4, height=14)
        chart = tag("svg", bar, _vertical("axis", 0.5), aria_hidden="true")
        rows.append(tag("li", tag("span", label), chart, tag("b", factor(log_odds)), title=hint))
    return tag("ul.bars", rows) if rows else None


def steps(names: Sequence[str], log_odds: Sequence[float]) -> Html:
    """Vertical bars for values in order, with the first, the middle and the last named below."""
    scale, width, marks = _Scale(log_odds), 1 / len(names), []
    hints = [f"{label}: {factor(odds)}" for label, odds in zip(names, log_odds, strict=True)]
    for number, odds in enumerate(log_odds):
        top, bottom = sorted((0.5, 1 - scale.place(odds)))
        box = {"x": (number + 0.06) * width, "width": 0.88 * width}
        bar = tag(f"rect.{side(odds)}", **box, y=top, height=bottom - top)
        target = tag("rect.target", **box, height=1.0)
        marks.append(tag("g", tag("title", hints[number]), target, bar))
    named, axis = (0, len(names) // 2, len(names) - 1), tag("line.axis", x2=1.0, y1=0.5, y2=0.5)
    summary = "; ".join(hints[n] for n in named)
    chart = tag("svg", _gridlines(scale.ticks), marks, axis, role="img", aria_label=summary)
    return tag("div.steps", chart, tag("p", (tag("span", names[n]) for n in named)))


def nomogram(label: str, columns: Sequence[tuple[str, Mapping[str, float]]]) -> Html:
    """A line for each column, all on one scale, with a dot for the log odds of each value."""
    scale = _Scale(odds for _, values in columns for odds in values.values())
    ticks = (tag("text", text, x=x, y=14) for x, text in scale.ticks.items())
    against, towards = tag("span.against", f"← against {label}"), tag("span.for", f"for {label} →")
    ruler = tag("svg.ruler", ticks, aria_hidden="true")
    lines = (tag("li", tag("strong", title), _span(scale, values)) for title, values in columns)
    return tag("ul.nomogram", tag("li.head", tag("strong"), against, ruler, towards), lines)


def _span(scale: _Scale, values: Mapping[str, float]) -> Content:
    """A column's dots, between the names of those at its ends."""
    marks = [_vertical("axis" if x == 0.5 else "grid", x) for x in scale.ticks]
    low, high = min([0, *values.values()]), max([0, *values.values()])
    marks.append(tag("line.reach", x1=scale.place(low), x2=scale.place(high), y1=0.5, y2=0.5))
    for label, odds in values.items():
        hint = tag("title", f"{label}: {factor(odds)}")
        marks.append(tag(f"circle.{side(odds)}", hint, cx=scale.place(odds), cy=0.5, r=5))

    def end(odds: float) -> Content:
        if factor(odds) == factor(0):
            return None
        value = next(label for label in values if values[label] == odds)
        return isolated(value), " ", tag("b", f"({factor(odds)})")

    right = end(high) if values else "(all its values are rare)"
    return tag("span", end(low)), tag("svg", marks, aria_hidden="true"), tag("span", right)


def reliability(bins: Sequence[ReliabilityBin]) -> Html:
    """A reliability diagram: accuracy against confidence. A dot's area is its rows."""
    ticks = {quarters / 4: percent(quarters / 4) for quarters in range(5)}
    marks = [
        _gridlines(ticks),
        *((_vertical("grid", x), tag("text", ticks[x], x=x, y=1.0, dy=20)) for x in ticks),
        tag("line.ideal", x1=0, y1=1.0, x2=1.0, y2=0),
        tag("text.aside", "too modest", x=0.24, y=0.15),
        tag("text.aside", "too sure", x=0.8, y=0.9),
        tag("text", "how sure it was", x=0.5, y=1.0, dy=38),
        tag("text.heading", "how often it was right", x=-40, y=-16),
    ]
    total, hints = sum(each.rows for each in bins), []
    for each in bins:
        x, y, share = each.probability, 1 - each.accuracy, each.rows / total
        hint = f"{percent(x)} sure and {percent(each.accuracy)} right, on {percent(share)} of rows"
        radius = f"{max(13 * math.sqrt(share), 3):.1f}"
        marks.append(tag("line.gap", x1=x, x2=x, y1=y, y2=1 - x))
        marks.append(tag("circle.for", tag("title", hint), cx=x, cy=y, r=radius))
        hints.append(hint)
    return tag("div.reliability", tag("svg", marks, role="img", aria_label="; ".join(hints)))


def _vertical(kind: str, x: float) -> Html:
    return tag(f"line.{kind}", x1=x, x2=x, y2=1.0)


def _gridlines(ticks: Mapping[float, str]) -> Iterator[Html]:
    """Lines across a chart at these heights, each with its number on the left."""
    for height, label in ticks.items():
        yield tag("line.grid", x2=1.0, y1=1 - height, y2=1 - height)
        yield tag("text.level", label, x=-7, y=1 - height, dy=4)
