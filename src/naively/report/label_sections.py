"""The report's sections for a model of several labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from naively.metrics.label_metrics import MultilabelMetrics
from naively.model import Model
from naively.report.groups import grouped
from naively.report.markup import (
    Content,
    Html,
    card,
    factor,
    name,
    note,
    percent,
    table,
    tag,
    tiles,
    whole,
)
from naively.report.naming import Names
from naively.report.what_if import what_if_section
from naively.summarising.label_terms import commonest, top_terms

_LISTED, _WITH_WORDS = 1000, 30


def label_sections(
    model: Model, metrics: MultilabelMetrics | None, names: Names
) -> Iterator[tuple[str, Iterable[Content]]]:
    yield "Quality", _quality(metrics) if metrics else _held_out(model)
    yield "Each label", _by_label(model, metrics)
    yield "Most informative words", _words(model)
    groups, left_out = grouped(model)
    columns = [column for group in groups for column in group.columns]
    yield "What if", what_if_section(model, columns, groups, left_out, names)


def _quality(metrics: MultilabelMetrics) -> Iterator[Html]:
    yield tiles(
        (percent(metrics.micro_f1), "micro F1, over all labels together"),
        (percent(metrics.macro_f1), "macro F1, the mean over labels"),
        (percent(metrics.precision_at_1), "precision at 1: the likeliest label is right"),
        (percent(metrics.precision_at_5), "precision at 5"),
    )
    yield tag(
        "p",
        f"On {whole(metrics.rows)} test rows, {percent(metrics.precision)} of the labels that the "
        f"model gave are right, and it found {percent(metrics.recall)} of the rows' labels.",
    )
    lines = [
        (f"{each.low:.0%} to {each.high:.0%}", whole(each.rows), percent(each.accuracy))
        for each in metrics.reliability
    ]
    if lines:
        yield card("Are its probabilities right?", table(["It said", "Times", "Right"], lines))


def _held_out(model: Model) -> Iterator[Html]:
    if (scores := model.held_out) and scores.micro_f1 is not None:
        yield tiles((percent(scores.micro_f1), "micro F1 on held-out training rows"))
    yield note("Give the report labelled test rows to see each label's precision and recall.")


def _by_label(model: Model, metrics: MultilabelMetrics | None) -> Iterator[Html]:
    tested = {each.label: each for each in metrics.labels} if metrics else {}
    header = ["Label", "Training rows", "Given from"]
    lines = []
    for number in commonest(model, _LISTED):
        label = model.labels[number]
        line = [name(label), whole(model.tally.weights[number]), percent(model.cuts[number])]
        if each := tested.get(label):
            shares = each.precision, each.recall, each.f1
            line += [whole(each.support), *("-" if x is None else percent(x) for x in shares)]
        elif metrics:
            line += ["0", "-", "-", "-"]
        lines.append(line)
    header += ["Test rows", "Precision", "Recall", "F1"] if metrics else []
    yield tag("div.card", table(header, lines))
    if len(model.labels) > _LISTED:
        yield note(f"These are the commonest {_LISTED:,} of {len(model.labels):,} labels.")


def _words(model: Model) -> Iterator[Html]:
    for words in top_terms(model, commonest(model, _WITH_WORDS)):
        lines = (
            (name(label), [(name(each.term), f" {factor(each.log_odds)} ") for each in terms])
            for label, terms in words.telling.items()
        )
        header = ["Label", "Words, and what each does to the label's odds"]
        yield card(name(words.column), table(header, lines), wide=True)
