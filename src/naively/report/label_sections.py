"""The report's sections for a model of several labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from naively.display.formatting import counted
from naively.metrics.label_metrics import MultilabelMetrics
from naively.model import Model
from naively.report.charts import metered
from naively.report.confusion import FOUND_AND_RIGHT
from naively.report.groups import grouped
from naively.report.markup import Content, Html, name, note, percent, table, tag, tiles, whole
from naively.report.naming import Names
from naively.report.quality import calibration_card
from naively.report.top_terms import words_section
from naively.report.what_if import what_if_section
from naively.summarising.label_terms import commonest

_LISTED, _WITH_WORDS = 1000, 30


def label_sections(
    model: Model, metrics: MultilabelMetrics | None, names: Names
) -> Iterator[tuple[str, Iterable[Content]]]:
    yield "Quality", _quality(metrics) if metrics else _held_out(model)
    yield "Each label", _by_label(model, metrics, names)
    yield "Most informative words", words_section(model, commonest(model, _WITH_WORDS), names)
    groups, left_out = grouped(model)
    columns = [column for group in groups for column in group.columns]
    yield "What if", what_if_section(model, columns, groups, left_out, names)


def _quality(metrics: MultilabelMetrics) -> Iterator[Html]:
    right, found = percent(metrics.precision), percent(metrics.recall)
    yield tag(
        "p.verdict",
        f"The model finds {found} of the rows' labels, and {right} of the labels that it gives "
        "are right.",
    )
    yield tiles(
        (found, "of the true labels are found"),
        (right, "of the labels given are right"),
        (percent(metrics.accuracy), "of rows get all their labels, and no other"),
        (counted(metrics.rows, "row"), "tested"),
    )
    if bins := metrics.reliability:
        yield calibration_card(bins, sum(each.rows for each in bins))
    yield note(
        f"For specialists: micro F1 {metrics.micro_f1:.1%}, macro F1 {metrics.macro_f1:.1%}, "
        f"precision at 1 of {metrics.precision_at_1:.1%}, precision at 5 of "
        f"{metrics.precision_at_5:.1%}."
    )


def _held_out(model: Model) -> Iterator[Html]:
    if (scores := model.held_out) and scores.micro_f1 is not None:
        yield tag(
            "p.verdict",
            f"On held-out training rows, the model scores {percent(scores.micro_f1)}. That is its "
            "micro F1, which counts both missed labels and wrong ones.",
        )
    yield note("Give the report labelled test rows to see how well each label is found.")


def _by_label(model: Model, metrics: MultilabelMetrics | None, names: Names) -> Iterator[Html]:
    tested = {each.label: each for each in metrics.labels} if metrics else {}
    lines = []
    for number in commonest(model, _LISTED):
        label = model.labels[number]
        line: list[Content] = [name(names[label])]
        if each := tested.get(label):
            line += metered(each.recall), metered(each.precision), whole(each.support)
        elif metrics:
            line += metered(None), metered(None), "0"
        lines.append([*line, whole(model.tally.weights[number]), percent(model.cuts[number])])
    header = ["Label", *(["Found", "Right", "Test rows"] if metrics else [])]
    yield note(
        f"{FOUND_AND_RIGHT} " if metrics else None,
        "A row gets a label when its chance reaches the threshold.",
    )
    listed = table([*header, "Training rows", "Threshold"], lines)
    yield tag("div.card", tag("div.scroll.labels", listed, tabindex=0))
    if len(model.labels) > _LISTED:
        yield note(f"These are the commonest {_LISTED:,} of {len(model.labels):,} labels.")
