"""A model's report as one self-contained HTML file, which docs/guides/report.md describes."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterable, Iterator

import numpy as np

from naively.atomic import replacing
from naively.display.formatting import counted, some
from naively.errors import Option
from naively.javascript.bundling import bundle, shipped
from naively.metrics.label_metrics import MultilabelMetrics
from naively.metrics.results import Metrics
from naively.model import Model, refuse_multilabel
from naively.options import Label
from naively.report.gains import class_of_interest
from naively.report.groups import grouped
from naively.report.label_sections import label_sections
from naively.report.markup import Content, Html, clipped, name, note, table, tag
from naively.report.mistakes import mistakes_section
from naively.report.naming import Names, class_names, column_names
from naively.report.nomogram import columns_section
from naively.report.profiles import profiles
from naively.report.quality import answers_section, quality_section
from naively.report.thresholds import threshold_section
from naively.report.top_terms import words_section
from naively.report.what_if import what_if_section
from naively.summarising.overview import Overview, by_size, kind_counts, overview, why

_CLASSES = 30
_COLUMNS = 40
_NAMED = 6


def write_report(
    model: Model,
    path: str | os.PathLike[str],
    metrics: Metrics | MultilabelMetrics | None,
    threads: int = 1,
    positive: object = None,
) -> None:
    """Write the page. `metrics` are the model's own on labelled rows, if there are any.

    Without them, `positive` names the class that matters.
    """
    about = overview(model)
    if isinstance(metrics, Metrics) or not model.schema.multilabel:
        assert not isinstance(metrics, MultilabelMetrics), "the metrics are the model's own"
        label = class_of_interest(model, metrics, positive)
        names = class_names(model, (each.label for each in metrics.classes) if metrics else ())
        found = _sections(model, metrics, label, names, threads)
    else:
        if positive is not None:
            refuse_multilabel(model.schema, Option("positive"), "Leave it out.")
        names = class_names(model, ())
        found = label_sections(model, metrics, names)
    title = "Model report" if model.schema.label is None else f"Predicting {clipped(about.label)}"
    sections = {
        heading: content
        for heading, parts in [*found, ("What the model reads", _columns(model, about))]
        if (content := list(parts))
    }
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = (tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items())
    body = [
        tag("header", tag("h1", title), _introduction(model, about, names), tag("nav", links)),
        tag("main", (tag("section", tag("h2", h), sections[h], id=anchors[h]) for h in sections)),
    ]
    with replacing(path) as file:
        file.write(_document(title, body).encode(errors="replace"))


def _sections(
    model: Model,
    metrics: Metrics | None,
    positive: Label | None,
    names: Names,
    threads: int,
) -> Iterator[tuple[str, Iterable[Content]]]:
    yield "Quality", quality_section(model, metrics, positive, names)
    yield "Where to draw the line", threshold_section(model, metrics, positive, names)
    yield "Right and wrong answers", answers_section(model, metrics, names)
    # Evidence is for one class against others, so a single class has none to show.
    if len(model.classes) > 1:
        drawn = _drawn_classes(model, positive)
        groups, left_out = grouped(model)
        found = profiles(model, groups)
        strongest = [profile.column for profile in found]
        yield "Most informative words", words_section(model, drawn, names)
        yield "What the columns say", columns_section(model, found, groups, left_out, drawn, names)
        yield "What if", what_if_section(model, strongest, groups, left_out, names)
    if metrics:
        yield "Worst mistakes", mistakes_section(model, metrics, names, threads)


def _drawn_classes(model: Model, positive: Label | None) -> list[int]:
    """The numbers of `positive` and of the largest classes. Of two, the smaller matters more."""
    numbers = np.argsort(-model.tally.weights, kind="stable").tolist()
    numbers = numbers[::-1] if len(numbers) == 2 else numbers
    return sorted(numbers, key=lambda number: model.classes[number] != positive)[:_CLASSES]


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


def _columns(model: Model, about: Overview) -> Iterator[Html]:
    titles = column_names(model.schema)
    lines = ((name(titles.get(c.name, c.name)), c.kind, why(c)) for c in about.columns[:_COLUMNS])
    yield tag("div.card", table(["Column", "Read as", "Why"], lines))
    if rest := about.columns[_COLUMNS:]:
        yield note(f"Not listed: {counted(len(rest), 'more column')} ({kind_counts(rest)}).")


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
