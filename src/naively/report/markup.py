"""HTML that escapes every plain string, and numbers worded for a non-statistician."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import msgspec

from naively.display.formatting import amount, inert

NAME_WIDTH = 60
_VOID = {"input", "meta"}
# Evidence beyond a factor of 1,000 is clipped to that, in charts and in text.
DECISIVE = math.log(1000)
# Separates the columns or values of a feature cross. The usual × would read as a factor here.
AND = " & "


class Html(str):
    """Markup that is safe to put in a page as it is."""

    __slots__ = ()


class Name(str):
    """Users' text that is already short enough to show. It is still escaped."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(element: str, /, *content: Content, **attributes: object) -> Html:
    """An element. `"p.note"` has the class note, and `aria_label=` is written aria-label.

    `for_=` is written for. An attribute that is None or False is left out.
    """
    element, *classes = element.split(".")
    attributes = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{"" if value is True else html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    end = "" if element in _VOID else f"{joined(content)}</{element}>"
    return Html(f"<{element}{written}>{end}")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(html.escape(content, quote=False))
    return Html("".join(map(joined, content or ())))


def clipped(value: object) -> str:
    """A user's label, column or value as one line of bounded length."""
    return inert(value, NAME_WIDTH)


def name(value: object) -> Html:
    """`clipped` in a <bdi>, so that right-to-left text cannot reorder a sentence around it."""
    return tag("bdi", value if isinstance(value, Name) else clipped(value))


def data(value: object, *, id: str) -> Html:
    """JSON for a script to read. With "<" escaped, users' text cannot close the element."""
    text = msgspec.json.encode(value).decode().replace("<", "\\u003c")
    return tag("script", Html(text), type="application/json", id=id)


def note(*content: Content) -> Html:
    return tag("p.note", content)


def card(title: Content, *content: Content, wide: bool = False) -> Html:
    return tag("div.card.wide" if wide else "div.card", tag("h3", title), content)


def tiles(*figures: tuple[str, Content] | None) -> Html:
    """Large figures side by side, each above its meaning."""
    return tag("div.tiles", (tag("p", tag("b", each[0]), each[1]) for each in figures if each))


def picker(prompt: str, panels: Sequence[tuple[str, Content]], start: int = 0, *, key: str) -> Html:
    """Named panels, of which the reader sees the one that they choose."""
    options = (tag("option", title, selected=at == start) for at, (title, _) in enumerate(panels))
    choice = tag("label.pick", prompt, " ", tag("select", options, id=key, autocomplete="off"))
    shown = (tag("div.panel", panel, hidden=at != start) for at, (_, panel) in enumerate(panels))
    return tag("div.picker", choice, shown)


def table(header: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Html:
    """A table in which the first cell of each row names it."""
    head = tag("tr", (tag("th", cell, scope="col") for cell in header))
    body = (
        tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in rest))
        for first, *rest in rows
    )
    return tag("table", tag("thead", head), tag("tbody", body))


def at(share: float) -> str:
    """A position in a chart. Charts are laid out in percent, so their text never shrinks."""
    return f"{100 * share:.1f}%"


def percent(share: float) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def whole(rows: float) -> str:
    """A number of rows, rounded unless weights make it less than one."""
    return amount(round(rows) if rows >= 1 else rows)


def chance(probability: float) -> str:
    """A predicted probability. It is never shown as 100%, since it reaches 1 only by rounding."""
    return percent(min(probability, 0.9999))


def factor(log_odds: float) -> str:
    """What evidence does to the odds: ×3 triples them, and ÷3 cuts them to a third."""
    times = math.exp(min(abs(log_odds), DECISIVE))
    size = f"{times:,.0f}" if times >= 9.95 else f"{times:.1f}".removesuffix(".0")
    sign = "÷" if log_odds < 0 and size != "1" else "×"
    return f"{sign}{size}{'+' if abs(log_odds) > DECISIVE else ''}"
