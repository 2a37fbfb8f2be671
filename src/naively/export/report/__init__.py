"""A model's report, as one HTML file that needs nothing else. docs/report.md describes it."""

from __future__ import annotations

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files

import numpy as np

from naively.analysis.blocks import counted, some
from naively.analysis.figures import Figures
from naively.analysis.overview import Overview, overview
from naively.atomic import replacing
from naively.export.report.cells import grouped
from naively.export.report.markup import Content, Html, clipped, name, note, table, tag
from naively.export.report.mistakes import mistakes_section
from naively.export.report.nomogram import columns_section
from naively.export.report.profiles import profiles
from naively.export.report.quality import quality_section
from naively.export.report.what_if import what_if_section
from naively.export.report.words import words_section
from naively.model import Model
from naively.sources import TARGET

_CLASSES = 30
_COLUMNS = 40
_NAMED = 6


def write_report(
    model: Model, path: str | os.PathLike[str], figures: Figures | None, threads: int = 1
) -> None:
    """Write the page. `figures` are the model's own on labelled rows, if there are any."""
    about = overview(model)
    title = "Model report" if model.schema.label == TARGET else f"Predicting {clipped(about.label)}"
    sections = {
        heading: content
        for heading, parts in _sections(model, about, figures, threads)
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
    model: Model, about: Overview, figures: Figures | None, threads: int
) -> Iterator[tuple[str, Iterable[Content]]]:
    yield "Quality", quality_section(model, figures)
    # Evidence is for one class against others, so a single class has none to show.
    if len(model.classes) > 1:
        largest = np.argsort(-model.tally.weights, kind="stable")[:_CLASSES].tolist()
        groups, oversized = grouped(model)
        found = profiles(model, groups)
        yield "Telling words", words_section(model, largest)
        yield "What the columns say", columns_section(model, found, oversized, largest)
        yield "What if", what_if_section(model, found, oversized)
    if figures:
        yield "Worst mistakes", mistakes_section(model, figures, threads)
    yield "What the model reads", _columns(about)


def _introduction(about: Overview) -> Iterator[Html]:
    largest = sorted(about.classes, key=lambda label: -about.classes[label])
    yield tag(
        "p",
        f"A {'plain' if about.plain else 'tuned'} Naive Bayes model that learned from "
        f"{counted(about.rows, 'row')} to choose among {counted(len(largest), 'class', 'classes')}",
        f": {some([*map(clipped, largest)], _NAMED)}.",
    )
    yield from map(note, about.notes)


def _columns(about: Overview) -> Iterator[Html]:
    lines = (
        (
            name(c.name),
            c.kind,
            "; ".join(filter(None, [c.reason, c.dropped and f"no weight: {c.dropped}"])),
        )
        for c in about.columns[:_COLUMNS]
    )
    yield tag("div.card", table(["Column", "Read as", "Why"], lines))
    if rest := Counter(column.kind for column in about.columns[_COLUMNS:]):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in rest.most_common())
        yield note(f"Not listed: {counted(rest.total(), 'more column')} ({kinds}).")


def _document(title: str, body: Content) -> str:
    style, script = (
        files(__name__).joinpath(n).read_text("utf-8") for n in ("page.css", "page.js")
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
