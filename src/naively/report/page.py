"""A model's report, as one HTML file that needs nothing else. docs/report.md describes it."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterable, Iterator
from importlib.resources import files

import numpy as np

from naively.atomic import replacing
from naively.display.formatting import counted, some
from naively.metrics.results import Metrics
from naively.model import Model
from naively.report.markup import Content, Html, clipped, name, note, table, tag
from naively.report.mistakes import mistakes_section
from naively.report.nomogram import columns_section
from naively.report.profiles import grouped, profiles
from naively.report.quality import quality_section
from naively.report.top_terms import words_section
from naively.report.what_if import what_if_section
from naively.summarising.overview import Overview, by_size, kind_counts, overview, why

_CLASSES = 30
_COLUMNS = 40
_NAMED = 6


def write_report(
    model: Model, path: str | os.PathLike[str], metrics: Metrics | None, threads: int = 1
) -> None:
    """Write the page. `metrics` are the model's own on labelled rows, if there are any."""
    about = overview(model)
    title = "Model report" if model.schema.label is None else f"Predicting {clipped(about.label)}"
    sections = {
        heading: content
        for heading, parts in _sections(model, about, metrics, threads)
        if (content := list(parts))
    }
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = (tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items())
    body = [
        tag("header", tag("h1", title), _introduction(about), tag("nav", links)),
        tag("main", (tag("section", tag("h2", h), sections[h], id=anchors[h]) for h in sections)),
    ]
    with replacing(path) as file:
        file.write(_document(title, body).encode(errors="replace"))


def _sections(
    model: Model, about: Overview, metrics: Metrics | None, threads: int
) -> Iterator[tuple[str, Iterable[Content]]]:
    yield "Quality", quality_section(model, metrics)
    # Evidence is for one class against others, so a single class has none to show.
    if len(model.classes) > 1:
        largest = np.argsort(-model.tally.weights, kind="stable")[:_CLASSES].tolist()
        groups, left_out = grouped(model)
        found = profiles(model, groups)
        yield "Most informative words", words_section(model, largest)
        yield "What the columns say", columns_section(model, found, left_out, largest)
        yield "What if", what_if_section(model, found, left_out)
    if metrics:
        yield "Worst mistakes", mistakes_section(model, metrics, threads)
    yield "What the model reads", _columns(about)


def _introduction(about: Overview) -> Iterator[Html]:
    largest = by_size(about)
    yield tag(
        "p",
        f"A {'plain' if about.plain else 'tuned'} Naive Bayes model that learned from "
        f"{counted(about.rows, 'row')} to choose among {counted(len(largest), 'class', 'classes')}",
        f": {some([*map(clipped, largest)], _NAMED)}.",
    )
    yield from map(note, about.notes)


def _columns(about: Overview) -> Iterator[Html]:
    lines = ((name(c.name), c.kind, why(c)) for c in about.columns[:_COLUMNS])
    yield tag("div.card", table(["Column", "Read as", "Why"], lines))
    if rest := about.columns[_COLUMNS:]:
        yield note(f"Not listed: {counted(len(rest), 'more column')} ({kind_counts(rest)}).")


def _document(title: str, body: Content) -> str:
    style, script = (
        files("naively.report").joinpath(n).read_text("utf-8") for n in ("page.css", "page.js")
    )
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
    page = tag("html", head, tag("body", body, tag("script", Html(script))), lang="en")
    return f"<!doctype html>\n{page}\n"


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
