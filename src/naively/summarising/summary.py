"""What a model has learned, in a size that does not grow with the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from naively.display.blocks import Block, Table
from naively.display.formatting import amount, counted, short, some
from naively.display.slot_names import number_name
from naively.model import Model
from naively.options import Label
from naively.summarising.highlights import (
    CountsByValue,
    NormalsByClass,
    SourceSummary,
    TopTerms,
    TopValue,
    highlights,
)
from naively.summarising.overview import Overview, overview

_CLASSES_ACROSS = 6
_CLASSES_DOWN = 20
_SOURCES = 30


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary(Overview):
    """The overview, and the evidence. Tables and words are for the largest classes only."""

    prior: dict[Label, float]
    offsets: dict[Label, float]
    # Every source of evidence but words, the most informative first.
    sources: tuple[SourceSummary, ...]
    # The counts of the first of those, for the classes in `shown`.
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
            blocks += [self._key(), *map(self._table, self.tables)]
        return blocks + [self._words(words) for words in self.words]

    def _classes(self) -> Table:
        header = ["class", "rows", "prior", *(["offset"] if self.offsets else [])]
        lines = [
            [short(c), amount(self.classes[c]), f"{self.prior[c]:.4f}"]
            + ([f"{self.offsets[c]:+.2f}"] if self.offsets else [])
            for c in sorted(self.classes, key=lambda c: -self.classes[c])[:_CLASSES_DOWN]
        ]
        return Table(header, lines, "<>")

    def _sources(self) -> list[Block]:
        lines = [
            [source.title, source.form, f"{source.weight:.2f}", f"{source.bits:.3f}"]
            for source in self.sources[:_SOURCES]
        ]
        title = "Sources of evidence, by the bits that each alone tells about a row's class"
        blocks: list[Block] = [Table(["source", "read as", "weight", "bits"], lines, "<<>", title)]
        if rest := self.sources[_SOURCES:]:
            blocks.append(f"Weaker: {some([source.title for source in rest], 5)}.")
        return blocks

    def _strongest(self) -> Table:
        lines = [
            [
                clue.source,
                clue.value,
                short(clue.label),
                f"{clue.log_odds:+.2f}",
                amount(clue.count),
            ]
            for clue in self.strongest
        ]
        header = ["source", "value", "points to", "log odds", "rows"]
        return Table(header, lines, "<<<>", "Strongest evidence")

    def _key(self) -> str:
        brackets = (
            "P(value | class)" if self.plain else "the weighted log of P(class | value) / P(class)"
        )
        key = f"Rows by value and class. In brackets: {brackets}."
        if len(self.shown) < len(self.classes):
            key += f" The {len(self.shown)} largest classes are shown."
        return key

    def _table(self, table: CountsByValue | NormalsByClass) -> Table:
        header = [table.source.title, *map(short, self.shown)]
        if isinstance(table, NormalsByClass):
            days = 86400 if table.dated else 1
            lines = [
                ["rows", *map(amount, table.counts)],
                [
                    "mean",
                    *(
                        number_name(mean, "date" if table.dated else "number")
                        for mean in table.means
                    ),
                ],
                [
                    "spread" + " in days" * table.dated,
                    *(f"{s / days:.6g}" for s in table.deviations),
                ],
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
        return Table(["class", "telling words, with their log odds"], lines, "<", title)


def summarise(model: Model) -> Summary:
    largest = np.argsort(-model.tally.weights, kind="stable").tolist()
    across = sorted(largest[:_CLASSES_ACROSS])
    found = highlights(model, across, sorted(largest[:_CLASSES_DOWN]))
    offsets = dict(zip(model.classes, model.offsets.tolist(), strict=True))
    return Summary(
        **vars(overview(model)),
        prior=dict(zip(model.classes, model.prior.tolist(), strict=True)),
        offsets=offsets if model.offsets.any() else {},
        sources=found.sources,
        tables=found.tables,
        shown=tuple(model.classes[number] for number in across),
        strongest=found.strongest,
        words=found.words,
    )
