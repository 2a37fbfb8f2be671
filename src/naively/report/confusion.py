"""Which classes are taken for which."""

from __future__ import annotations

import math
from collections.abc import Iterator

from naively.display.formatting import amount
from naively.metrics.results import Metrics
from naively.options import Label
from naively.report.charts import meter
from naively.report.markup import Content, Html, card, clipped, name, note, table, tag
from naively.report.wording import percent

_CLASSES = 30
_BESIDE = 6
_LISTED = 12
_SHADES = 5


def confusion_cards(metrics: Metrics) -> Iterator[Html]:
    """The matrix, the figures by class and, where classes are many, the common mix-ups."""
    classes = metrics.classes
    largest = sorted(range(len(classes)), key=lambda at: -classes[at].support)[:_CLASSES]
    labels = [classes[at].label for at in sorted(largest)]
    yield card(
        "What is taken for what",
        note("Each line is a true class, and each column an answer. Outlined cells are right."),
        tag("div.scroll", _matrix(metrics, labels), tabindex=0),
        _cut(len(labels), len(classes), "the most rows"),
        wide=len(labels) > _BESIDE,
    )
    listed = list(classes)
    if len(listed) > _LISTED:
        listed = sorted(listed, key=lambda each: each.support * ((each.recall or 0) - 1))[:_LISTED]
    lines = (
        (name(c.label), amount(c.support), _share(c.recall), _share(c.precision)) for c in listed
    )
    yield card(
        "Class by class",
        note("Found: how many of its rows it catches. Right: how often that answer is correct."),
        table(["Class", "Rows", "Found", "Right"], lines),
        _cut(len(listed), len(classes), "the most rows missed"),
    )
    if len(labels) > _BESIDE and metrics.mistakes:
        mix_ups = table(["True class", "Answer", "Rows"], _mix_ups(metrics))
        yield card("The most common mix-ups", mix_ups)


def _cut(shown: int, classes: int, having: str) -> Html | None:
    return note(f"The {shown} of {classes:,} classes with {having}.") if shown < classes else None


def _share(share: float | None) -> Content:
    return "–" if share is None else [percent(share), meter(share)]


def _matrix(metrics: Metrics, labels: list[Label]) -> Html:
    upright = len(labels) > _BESIDE or sum(len(clipped(label)) for label in labels) > 40
    across = upright and max(len(clipped(label)) for label in labels) > 3
    head = (tag("th", tag("span", name(label)), scope="col") for label in labels)
    rows = [tag("tr", tag("td.corner", "answer →\ntrue ↓"), head)]
    for actual in labels:
        line = metrics.confusion.get(actual, {})
        total, cells = sum(line.values()), []
        for answer in labels:
            count = line.get(answer, 0)
            # By the square root, so that a few mistakes still show beside many right answers.
            shade = math.ceil(_SHADES * math.sqrt(count / total)) if count else 0
            kind = "right" if answer == actual else "wrong"
            cells.append(tag(f"td.{kind}.shade{shade}", amount(count) if count else "·"))
        rows.append(tag("tr", tag("th", name(actual), scope="row"), cells))
    return tag("table.matrix.upright" if across else "table.matrix", rows)


def _mix_ups(metrics: Metrics) -> list[tuple[Content, ...]]:
    wrong = [
        (rows, actual, answer)
        for actual, line in metrics.confusion.items()
        for answer, rows in line.items()
        if answer != actual
    ]
    wrong.sort(key=lambda each: -each[0])
    return [(name(actual), name(answer), amount(rows)) for rows, actual, answer in wrong[:_LISTED]]
