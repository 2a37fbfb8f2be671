"""Which classes are taken for which."""

from __future__ import annotations

import math
from collections.abc import Iterator

from naively.analysis.blocks import amount
from naively.analysis.figures import Figures
from naively.export.report.charts import meter
from naively.export.report.markup import Content, Html, card, clipped, name, note, table, tag
from naively.export.report.wording import percent
from naively.options import Label

_CLASSES = 30
_BESIDE = 6
_MIX_UPS = 8
_SHADES = 5


def confusion_cards(figures: Figures) -> Iterator[Html]:
    """The matrix and each class's figures, for the largest classes, and the common mix-ups."""
    classes = sorted(figures.classes, key=lambda each: -each.support)[:_CLASSES]
    labels, cut = [each.label for each in classes], None
    if len(classes) < len(figures.classes):
        cut = note(f"Shown: the {len(classes)} largest of {len(figures.classes):,} classes.")
    yield card(
        "What is taken for what",
        note("Each line is a true class, and each column an answer. Blue, outlined, is right."),
        tag("div.scroll", _matrix(figures, labels), tabindex=0),
        cut,
        wide=len(labels) > _BESIDE,
    )
    lines = (
        (name(c.label), amount(c.support), _share(c.recall), _share(c.precision)) for c in classes
    )
    yield card(
        "Class by class",
        note(
            "Found: how many of its rows got it as their answer. Right: how many such answers held."
        ),
        table(["Class", "Rows", "Found", "Right"], lines),
        cut,
    )
    if len(labels) > _BESIDE and figures.mistakes:
        yield card(
            "The most common mix-ups", table(["True class", "Answer", "Rows"], _mix_ups(figures))
        )


def _share(share: float | None) -> Content:
    return "–" if share is None else [percent(share), meter(share)]


def _matrix(figures: Figures, labels: list[Label]) -> Html:
    upright = len(labels) > _BESIDE or sum(len(clipped(label)) for label in labels) > 40
    across = upright and max(len(clipped(label)) for label in labels) > 3
    head = (tag("th", tag("span", name(label)), scope="col") for label in labels)
    rows = [tag("tr", tag("td.corner", "answer →\ntrue ↓"), head)]
    for actual in labels:
        line = figures.confusion.get(actual, {})
        total, cells = sum(line.values()), []
        for answer in labels:
            count = line.get(answer, 0)
            # By the square root, so that a few mistakes still show beside many right answers.
            shade = math.ceil(_SHADES * math.sqrt(count / total)) if count else 0
            kind = "right" if answer == actual else "wrong"
            cells.append(tag(f"td.{kind}.shade{shade}", amount(count) if count else "·"))
        rows.append(tag("tr", tag("th", name(actual), scope="row"), cells))
    return tag("table.matrix.upright" if across else "table.matrix", rows)


def _mix_ups(figures: Figures) -> list[tuple[Content, ...]]:
    wrong = [
        (rows, actual, answer)
        for actual, line in figures.confusion.items()
        for answer, rows in line.items()
        if answer != actual
    ]
    wrong.sort(key=lambda each: -each[0])
    return [(name(actual), name(answer), amount(rows)) for rows, actual, answer in wrong[:_MIX_UPS]]
