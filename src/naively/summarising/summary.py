"""What a model has learned, in a size that does not grow with the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from naively.display.blocks import Block, Table
from naively.display.formatting import amount, counted, short, some
from naively.display.slot_names import number_name
from naively.model import Model
from naively.options import Kind, Label
from naively.summarising.highlights import (
    CountsByValue,
    NormalsByClass,
    SourceSummary,
    TopTerms,
    TopValue,
    highlights,
)
from naively.summarising.label_terms import commonest, top_terms
from naively.summarising.overview import Overview, by_size, overview

_CLASSES_ACROSS = 6
_CLASSES_DOWN = 20
_SOURCES = 30


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary(Overview):
    """What `NaiveBayes.show` returns. Its tables and terms cover only the largest classes."""

    prior: dict[Label, float]
    offsets: dict[Label, float]
    # Every source of evidence but words, the most informative first.
    sources: tuple[SourceSummary, ...]
    # The counts of the leading sources, for the classes in `shown`.
    tables: tuple[CountsByValue | NormalsByClass, ...]
    shown: tuple[Label, ...]
    strongest: tuple[TopValue, ...]
    words: tuple[TopTerms, ...]

    def _blocks(self) -> list[Block]:
        blocks = [*super()._blocks(), self._classes()]
        if self.sources:
            blocks += self._sources()
        if self.strongest:
            blocks.append(self._strongest())
        if self.tables:
            blocks += [self._legend(), *map(self._table, self.tables)]
        return blocks + [self._words(words) for words in self.words]

    def _classes(self) -> Table:
        header = ["class", "rows", "prior", *(["offset"] if self.offsets else [])]
        lines = [
            [short(c), amount(self.classes[c]), f"{self.prior[c]:.4f}"]
            + ([f"{self.offsets[c]:+.2f}"] if self.offsets else [])
            for c in by_size(self)[:_CLASSES_DOWN]
        ]
        return Table(header, lines, "<>")

    def _sources(self) -> list[Block]:
        lines = [
            [source.title, source.form, f"{source.weight:.2f}", f"{source.bits:.3f}"]
            for source in self.sources[:_SOURCES]
        ]
        title = "Sources of evidence, by the bits of information that each alone gives on the class"
        blocks: list[Block] = [Table(["source", "read as", "weight", "bits"], lines, "<<>", title)]
        if rest := self.sources[_SOURCES:]:
            blocks.append(f"Weaker: {some([source.title for source in rest], 5)}.")
        return blocks

    def _strongest(self) -> Table:
        lines = [
            [top.source, top.value, short(top.label), f"{top.log_odds:+.2f}", amount(top.count)]
            for top in self.strongest
        ]
        header = ["source", "value", "points to", "log odds", "rows"]
        return Table(header, lines, "<<<>", "Strongest evidence")

    def _legend(self) -> str:
        brackets = (
            "P(value | class)" if self.plain else "the weighted log of P(class | value) / P(class)"
        )
        legend = f"Rows by value and class. In brackets: {brackets}."
        if len(self.shown) < len(self.classes):
            legend += f" The {len(self.shown)} largest classes are shown."
        return legend

    def _table(self, table: CountsByValue | NormalsByClass) -> Table:
        header = [table.source.title, *map(short, self.shown)]
        if isinstance(table, NormalsByClass):
            kind: Kind = "date" if table.dated else "number"
            unit, seconds = (" in days", 86400) if table.dated else ("", 1)
            lines = [
                ["rows", *map(amount, table.counts)],
                ["mean", *(number_name(mean, kind) for mean in table.means)],
                [f"standard deviation{unit}", *(f"{s / seconds:.6g}" for s in table.deviations)],
            ]
            return Table(header, lines, "<>")
        style = ".3f" if self.plain else "+.2f"
        lines = [
            [value, *(f"{amount(n)} ({e:{style}})" for n, e in zip(counts, evidence, strict=True))]
            for value, counts, evidence in zip(
                table.values, table.counts, table.evidence, strict=True
            )
        ]
        if table.omitted:
            lines.append([f"({table.omitted:,} more)", *[""] * len(self.shown)])
        return Table(header, lines, "<>")

    def _words(self, words: TopTerms) -> Table:
        lines = [
            [short(label), ", ".join(f"{short(t.term)} ({t.log_odds:+.1f})" for t in terms)]
            for label, terms in words.telling.items()
        ]
        title = f"{short(words.column)}: {counted(words.terms, 'term')}"
        return Table(["class", "informative terms, with their log odds"], lines, "<", title)


def summarise(model: Model) -> Summary:
    if model.schema.multilabel:
        return Summary(
            **vars(overview(model)),
            prior=dict(zip(model.labels, model.prior[:-1].tolist(), strict=True)),
            offsets={},
            shown=(),
            sources=(),
            tables=(),
            strongest=(),
            words=tuple(top_terms(model, commonest(model, _CLASSES_DOWN))),
        )
    largest = np.argsort(-model.tally.weights, kind="stable").tolist()
    across = sorted(largest[:_CLASSES_ACROSS])
    offsets = dict(zip(model.classes, model.offsets.tolist(), strict=True))
    return Summary(
        **vars(overview(model)),
        prior=dict(zip(model.classes, model.prior.tolist(), strict=True)),
        offsets=offsets if model.offsets.any() else {},
        shown=tuple(model.classes[number] for number in across),
        **highlights(model.without_guesses, across, sorted(largest[:_CLASSES_DOWN])),
    )
