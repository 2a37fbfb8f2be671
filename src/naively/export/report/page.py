"""A model's report as one self-contained HTML file, which docs/guides/report.md describes."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from naively.answer.display import Table, clipped
from naively.assess.highlights import Highlights
from naively.assess.measuring import metrics_of
from naively.assess.metrics import Metrics, MultilabelMetrics
from naively.assess.summary import Overview, history_table
from naively.base.atomic import replacing
from naively.base.errors import Option
from naively.base.options import FilePath
from naively.base.statistics import rare_class
from naively.export.javascript import bundle, shipped
from naively.export.report.columns import columns_section, mistakes_section, words_section
from naively.export.report.markup import Content, Html, class_names, joined, note, table, tag
from naively.export.report.quality import multilabel_sections, quality_sections
from naively.export.report.what_if import what_if_section
from naively.io.batch import Source
from naively.model import Model
from naively.model.model import positive_class
from naively.training.data import spooled


def write_report(
    model: Model, path: FilePath, tested: tuple[Model, Source] | None, positive: object = None
) -> None:
    """Write the page. `tested` has labelled rows, if any, and the model as it reads them."""
    if positive is not None:
        model.target.require_one_label(Option("positive"), "Leave it out.")
    about = Overview(model)
    title = "Model report" if model.schema.label is None else f"Predicting {clipped(about.label)}"
    with spooled(tested[1]) if tested else nullcontext() as source:
        metrics = metrics_of(tested[0], source, positive) if tested and source else None
        others = (each.label for each in metrics.classes) if isinstance(metrics, Metrics) else ()
        names, label = class_names(model, others), None
        if isinstance(metrics, MultilabelMetrics) or (metrics is None and about.multilabel):
            sections = multilabel_sections(model, metrics, names)
        else:
            number = positive_class(positive, model.classes)
            number = rare_class(model.tally.weights) if number is None else number
            label = None if number is None else model.classes[number]
            label = metrics.positive if metrics else label
            sections = quality_sections(model, metrics, label, names)
        # Evidence is for one class against others, so a single class has none to show.
        if len(model.classes) > 1:
            view = Highlights(model, label)
            sections["Most informative words"] = words_section(model, view, names)
            sections["What the columns say"] = columns_section(model, view, names)
            rows = tested[0].read(source.batches()) if tested and source else ()
            sections["What if"] = what_if_section(model, view, names, rows)
        if isinstance(metrics, Metrics):
            sections["Worst mistakes"] = mistakes_section(model, metrics, names)
        page = _document(title, _body(title, about, sections))
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _body(title: str, about: Overview, sections: dict[str, Content]) -> Iterator[Html]:
    """The sections that have any content, between the parts that `show` prints too."""
    history = _laid_out([history_table(about.history)] if about.history else [])
    sections["What the model reads"] = _laid_out(about.column_blocks())
    sections["History"] = history, note("This model's id is ", tag("code", about.id), ".")
    links, parts = [], []
    for heading, content in sections.items():
        if written := joined(content):
            anchor = heading.lower().replace(" ", "-")
            links.append(tag("a", heading, href=f"#{anchor}"))
            parts.append(tag("section", tag("h2", heading), written, id=anchor))
    introduction = (tag("p", line) for line in about.head().split("\n")), map(note, about.notes)
    yield tag("header", tag("h1", title), introduction, tag("nav", links))
    yield tag("main", parts)


def _laid_out(blocks: Iterable[str | Table]) -> Iterator[Html]:
    for block in blocks:
        if isinstance(block, str):
            yield note(block)
        else:
            listed = table([title.capitalize() for title in block.header], block.rows)
            yield tag("div.card", tag("div.scroll", listed, tabindex=0))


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
    body = tag("body", body, tag("script", Html(script), type="module"))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _digest(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
