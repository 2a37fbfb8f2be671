"""The confusion matrix and the metrics by class."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from naively.display.formatting import amount, counted
from naively.metrics.results import Metrics, most_confused, most_missed
from naively.options import Label
from naively.report.charts import metered
from naively.report.markup import Html, card, name, note, table, tag
from naively.report.naming import Names

FOUND_AND_RIGHT = "Found: how many of its rows it catches. Right: how often that answer is correct."
_CLASSES = 30
# A matrix of more classes than this, or with a longer name, takes the page's full width.
_NARROW, _SHORT = 6, 14
# One of more than this is printed in smaller type.
_DENSE = 14
_LISTED = 12
_SHADES = 5


def confusion_cards(metrics: Metrics, names: Names) -> Iterator[Html]:
    """The matrix, the metrics by class and, with many classes, the most common confusions."""
    classes, confused = metrics.classes, most_confused(metrics)
    largest = sorted(range(len(classes)), key=lambda at: -classes[at].support)[:_CLASSES]
    labels = [classes[at].label for at in sorted(largest)]
    yield card(
        "What is taken for what",
        _commonest(confused, names),
        note(
            "Each line is a true class, and each column an answer. Outlined cells are right, and "
            "darker orange marks more mistakes."
        ),
        tag("div.scroll", _matrix(metrics, labels, names), tabindex=0),
        _truncation_note(len(labels), len(classes), "the most rows"),
        wide=len(labels) > _NARROW or any(len(names[label]) > _SHORT for label in labels),
    )
    listed = most_missed(metrics, _LISTED)
    lines = (
        (name(names[c.label]), amount(c.support), metered(c.recall), metered(c.precision))
        for c in listed
    )
    yield card(
        "Class by class",
        note(FOUND_AND_RIGHT),
        table(["Class", "Rows", "Found", "Right"], lines),
        _truncation_note(len(listed), len(classes), "the most rows missed"),
    )
    if len(labels) > _NARROW and confused:
        pairs = ((name(names[a]), name(names[p]), amount(n)) for a, p, n in confused[:_LISTED])
        yield card("The most common mix-ups", table(["True class", "Answer", "Rows"], pairs))


def _commonest(confused: Sequence[tuple[Label, Label, float]], names: Names) -> Html | None:
    if not confused:
        return None
    (actual, answer, rows), total = confused[0], sum(rows for *_, rows in confused)
    return tag(
        "p",
        ["The most common mix-up is ", name(names[actual]), " taken for ", name(names[answer])],
        f": {amount(rows)} of {counted(total, 'mistake')}.",
    )


def _truncation_note(shown: int, classes: int, having: str) -> Html | None:
    return note(f"The {shown} of {classes:,} classes with {having}.") if shown < classes else None


def _matrix(metrics: Metrics, labels: list[Label], names: Names) -> Html:
    lengths = [len(names[label]) for label in labels]
    rotated = (len(labels) > _NARROW or sum(lengths) + max(lengths) > 36) and max(lengths) > 3
    head = (tag("th", tag("span", name(names[label])), scope="col") for label in labels)
    rows = [tag("tr", tag("td.corner", "answer →\ntrue ↓"), head)]
    worst = max((n for a, p, n in most_confused(metrics) if {a, p} <= set(labels)), default=0)
    for actual in labels:
        line = metrics.confusion.get(actual, {})
        total, cells = sum(line.values()), []
        for answer in labels:
            count = line.get(answer, 0)
            # A right cell is shaded by its share of its line, and a wrong one against the worst.
            kind, full = ("right", total) if answer == actual else ("wrong", worst)
            shade = math.ceil(_SHADES * count / full) if count else 0
            cells.append(tag(f"td.{kind}.shade{shade}", amount(count) if count else "·"))
        rows.append(tag("tr", tag("th", name(names[actual]), scope="row"), cells))
    kinds = ".upright" * rotated + ".dense" * (len(labels) > _DENSE)
    return tag(f"table.matrix{kinds}", rows)
