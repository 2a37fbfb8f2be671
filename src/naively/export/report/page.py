"""A model's report as one self-contained HTML file, which docs/guides/report.md describes."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterable, Iterator

from naively.answer.display import clipped, counted, some
from naively.assess.highlights import commonest, highlights
from naively.assess.measuring import MultilabelMetrics, metrics_of
from naively.assess.metrics import Metrics
from naively.assess.summary import Overview, by_size, history_table, kind_counts, overview, why
from naively.base.atomic import replacing
from naively.base.errors import Option
from naively.export.bundle import bundle, shipped
from naively.export.report.columns import columns_section, words_section
from naively.export.report.markup import (
    Content,
    Html,
    Names,
    class_names,
    metered,
    name,
    note,
    percent,
    table,
    tag,
    tiles,
    titles_of,
    whole,
)
from naively.export.report.mistakes import mistakes_section
from naively.export.report.quality import (
    FOUND_AND_RIGHT,
    answers_section,
    calibration_card,
    quality_section,
)
from naively.export.report.thresholds import class_of_interest, threshold_section
from naively.export.report.what_if import what_if_section
from naively.io.batch import Source
from naively.model.model import Model

_LISTED = 1000
_COLUMNS = 40
_NAMED = 6


def write_report(
    model: Model,
    path: str | os.PathLike[str],
    tested: tuple[Model, Source] | None,
    threads: int = 1,
    positive: object = None,
) -> None:
    """Write the page. `tested` has labelled rows, if any, and the model as it reads them."""
    about, metrics = overview(model), metrics_of(*tested, threads, positive) if tested else None
    if positive is not None:
        model.target.require_one_label(Option("positive"), "Leave it out.")
    found: dict[str, Iterable[Content]]
    if isinstance(metrics, MultilabelMetrics) or (metrics is None and about.multilabel):
        label, names = None, class_names(model)
        found = {
            "Quality": _quality(metrics) if metrics else _held_out(model),
            "Each label": _by_label(model, metrics, names),
        }
    else:
        label = class_of_interest(model, metrics, positive)
        names = class_names(model, (each.label for each in metrics.classes) if metrics else ())
        found = {
            "Quality": quality_section(model, metrics, label, names),
            "Where to draw the line": threshold_section(model, metrics, label, names),
            "Right and wrong answers": answers_section(model, metrics, names),
        }
    # Evidence is for one class against others, so a single class has none to show.
    if len(model.classes) > 1:
        view, again = (
            highlights(model, label),
            tested[1] if tested and tested[1].repeatable else None,
        )
        found["Most informative words"] = words_section(model, view, names)
        found["What the columns say"] = columns_section(model, view, names)
        found["What if"] = what_if_section(model, view, names, again, threads)
    if isinstance(metrics, Metrics):
        found["Worst mistakes"] = mistakes_section(model, metrics, names, threads)
    found["What the model reads"] = _columns(model, about)
    found["History"] = _history(about)
    title = "Model report" if model.schema.label is None else f"Predicting {clipped(about.label)}"
    sections = {heading: content for heading, parts in found.items() if (content := list(parts))}
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = (tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items())
    body = [
        tag("header", tag("h1", title), _introduction(model, about, names), tag("nav", links)),
        tag("main", (tag("section", tag("h2", h), sections[h], id=anchors[h]) for h in sections)),
    ]
    with replacing(path) as file:
        file.write(_document(title, body).encode(errors="replace"))


def _introduction(model: Model, about: Overview, names: Names) -> Iterator[Html]:
    largest = by_size(about)
    task = f"choose among {counted(len(largest), 'class', 'classes')}"
    if model.schema.multilabel:
        task = f"give a row any number of {counted(len(largest), 'label')}"
    yield tag(
        "p",
        f"A {'plain' if about.plain else 'tuned'} Naive Bayes model that learned from "
        f"{counted(about.rows, 'row')} to {task}",
        f": {some([names[label] for label in largest], _NAMED)}.",
    )
    yield from map(note, about.notes)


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
        label, cut = model.labels[number], model.tuning.cut(model.labels.texts[number])
        line: list[Content] = [name(names[label])]
        if each := tested.get(label):
            line += metered(each.recall), metered(each.precision), whole(each.support)
        elif metrics:
            line += metered(None), metered(None), "0"
        lines.append([*line, whole(model.tally.weights[number]), percent(cut)])
    header = ["Label", *(["Found", "Right", "Test rows"] if metrics else [])]
    yield note(
        f"{FOUND_AND_RIGHT} " if metrics else None,
        "A row gets a label when its chance reaches the threshold.",
    )
    listed = table([*header, "Training rows", "Threshold"], lines)
    yield tag("div.card", tag("div.scroll.labels", listed, tabindex=0))
    if len(model.labels) > _LISTED:
        yield note(f"These are the commonest {_LISTED:,} of {len(model.labels):,} labels.")


def _columns(model: Model, about: Overview) -> Iterator[Html]:
    titles = titles_of(model.schema)
    lines = ((name(titles.get(c.name, c.name)), c.kind, why(c)) for c in about.columns[:_COLUMNS])
    yield tag("div.card", table(["Column", "Read as", "Why"], lines))
    if rest := about.columns[_COLUMNS:]:
        yield note(f"Not listed: {counted(len(rest), 'more column')} ({kind_counts(rest)}).")


def _history(about: Overview) -> Iterator[Html]:
    if about.history:
        events = history_table(about.history)
        yield tag("div.card", tag("div.scroll", table(events.header, events.rows), tabindex=0))
    yield note("This model's id is ", tag("code", about.id), ".")


def _document(title: str, body: Content) -> str:
    style = shipped("report/page.css")
    script = shipped("report/controls.js") + bundle("report/what_if.mjs")
    # Only this style and this script may run, and nothing may be fetched or sent.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    )
    page = tag(
        "html", head, tag("body", body, tag("script", Html(script), type="module")), lang="en"
    )
    return f"<!doctype html>\n{page}\n"


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
