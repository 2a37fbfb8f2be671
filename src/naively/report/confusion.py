"""The confusion matrix and the metrics by class."""

from __future__ import annotations

import math
from collections.abc import Iterator

from naively.display.formatting import amount
from naively.metrics.results import Metrics, most_confused, most_missed
from naively.options import Label
from naively.report.charts import meter
from naively.report.markup import Content, Html, card, clipped, name, note, percent, table, tag

_CLASSES = 30
# A matrix of more classes than this takes the page's full width.
_NARROW = 6
_LISTED = 12
_SHADES = 5


def confusion_cards(metrics: Metrics) -> Iterator[Html]:
    """The matrix, the metrics by class and, with many classes, the most common confusions."""
    classes = metrics.classes
    largest = sorted(range(len(classes)), key=lambda at: -classes[at].support)[:_CLASSES]
    labels = [classes[at].label for at in sorted(largest)]
    yield card(
        "What is taken for what",
        note("Each line is a true class, and each column an answer. Outlined cells are right."),
        tag("div.scroll", _matrix(metrics, labels), tabindex=0),
        _truncation_note(len(labels), len(classes), "the most rows"),
        wide=len(labels) > _NARROW,
    )
    listed = most_missed(metrics, _LISTED)
    lines = (
        (name(c.label), amount(c.support), _share(c.recall), _share(c.precision)) for c in listed
    )
    yield card(
        "Class by class",
        note("Found: how many of its rows it catches. Right: how often that answer is correct."),
        table(["Class", "Rows", "Found", "Right"], lines),
        _truncation_note(len(listed), len(classes), "the most rows missed"),
    )
    if len(labels) > _NARROW and metrics.mistakes:
        pairs = ((name(a), name(p), amount(n)) for a, p, n in most_confused(metrics)[:_LISTED])
        yield card("The most common mix-ups", table(["True class", "Answer", "Rows"], pairs))


def _truncation_note(shown: int, classes: int, having: str) -> Html | None:
    return note(f"The {shown} of {classes:,} classes with {having}.") if shown < classes else None


def _share(share: float | None) -> Content:
    return "–" if share is None else [percent(share), meter(share)]


def _matrix(metrics: Metrics, labels: list[Label]) -> Html:
    crowded = len(labels) > _NARROW or sum(len(clipped(label)) for label in labels) > 40
    rotated = crowded and max(len(clipped(label)) for label in labels) > 3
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
    return tag("table.matrix.upright" if rotated else "table.matrix", rows)
