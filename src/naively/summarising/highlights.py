"""The most telling parts of a model's evidence, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from naively.arrays import Floats, Offsets
from naively.display.formatting import counted, short
from naively.display.slot_names import axis_name, slot_names
from naively.evidence.shapes import Lexicon, Lookup, Normal, Shape, has_evidence
from naively.model import Model
from naively.options import Label
from naively.summarising.informative import (
    InformativeTerm,
    against_rest,
    informative_terms,
    lifts,
    merits,
)
from naively.tally.feature import CROSS

_TABLES = 10
_LINES = 10
_CLUES = 10
_LEXICONS = 10
_WORDS = 8


@dataclass(frozen=True, slots=True)
class SourceSummary:
    """One source of evidence: a column read in one way, or several columns joined."""

    columns: tuple[str, ...]
    form: str
    weight: float
    # How far it moves the classes' probabilities by itself, as a mean over the training rows.
    bits: float

    @property
    def title(self) -> str:
        return CROSS.join(map(short, self.columns))


@dataclass(frozen=True, slots=True)
class CountsByValue:
    """Some of a source's values, each with its rows and its evidence by class.

    Evidence is P(value | class) in a plain model, and log P(class | value) / P(class) otherwise.
    """

    source: SourceSummary
    values: tuple[str, ...]
    counts: tuple[tuple[float, ...], ...]
    evidence: tuple[tuple[float, ...], ...]
    omitted: int


@dataclass(frozen=True, slots=True)
class NormalsByClass:
    """A column's normal distribution by class. Dates are in seconds since 1970."""

    source: SourceSummary
    counts: tuple[float, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    dated: bool


@dataclass(frozen=True, slots=True)
class TopValue:
    """A value that points to a class, which had it `count` times."""

    source: str
    value: str
    label: Label
    # Against the mean of the other classes.
    log_odds: float
    count: float


@dataclass(frozen=True, slots=True)
class TopTerms:
    column: str
    terms: int
    telling: dict[Label, tuple[InformativeTerm, ...]]


class Highlights(NamedTuple):
    sources: tuple[SourceSummary, ...]
    tables: tuple[CountsByValue | NormalsByClass, ...]
    strongest: tuple[TopValue, ...]
    words: tuple[TopTerms, ...]


def highlights(model: Model, across: list[int], down: list[int]) -> Highlights:
    """Tables are for the classes numbered in `across`, and words for those in `down`."""
    sources: list[SourceSummary] = []
    # Only the best shapes so far are kept, as all of them together may not fit in memory.
    best: list[tuple[SourceSummary, Shape]] = []
    for evidence in model.evidence:
        if (shape := evidence.shape()) and has_evidence(shape):
            source = _source(model, shape, across)
            sources.append(source)
            best = sorted([*best, (source, shape)], key=lambda pair: -pair[0].bits)[:_TABLES]
    lookups = [(source, shape) for source, shape in best if isinstance(shape, Lookup)]
    clues = [clue for source, shape in lookups for clue in _clues(model, source, shape)]
    return Highlights(
        tuple(sorted(sources, key=lambda source: -source.bits)),
        tuple(_table(model, source, shape, across) for source, shape in best),
        tuple(clue for _, clue in sorted(clues, key=lambda pair: -pair[0])[:_CLUES]),
        tuple(_words(model, lexicon, down) for lexicon in model.lexicons()[:_LEXICONS]),
    )


def _words(model: Model, lexicon: Lexicon, classes: list[int]) -> TopTerms:
    found = zip(classes, informative_terms(lexicon, classes, _WORDS), strict=True)
    telling = {model.classes[number]: tuple(terms) for number, terms in found}
    return TopTerms(lexicon.column, lexicon.size, telling)


def _source(model: Model, shape: Shape, largest: list[int]) -> SourceSummary:
    prior = model.tally.weights / model.tally.weights.sum()
    if isinstance(shape, Normal):
        # The rows of a class are stood in for by two points with its mean and spread.
        means, deviations = shape.means[largest], shape.deviations[largest]
        log = shape.log_at(np.append(means - deviations, means + deviations))
        bits = _bits(log, np.tile(prior[largest], 2), prior)
        return SourceSummary((shape.column,), "a normal curve", float(shape.weight), bits)
    if len(shape.axes) > 1:
        form = counted(len(shape.slots), "combination")
    else:
        form = counted(len(shape.slots), "value" if shape.axes[0].edges is None else "bin")
    bits = _bits(shape.log, shape.counts.sum(axis=1), prior)
    *first, last = map(axis_name, shape.axes)
    last += f" ({shape.qualifier})" if shape.qualifier else ""
    return SourceSummary((*first, last), form, float(shape.weight), bits)


def _bits(log: Floats, rows: Floats, prior: Floats) -> float:
    """The mean over rows of the divergence of P(c | x) from P(c)."""
    lift = lifts(log, prior)
    return max(float(np.average((np.exp(lift) * lift) @ prior, weights=rows) / np.log(2)), 0.0)


def _table(
    model: Model, source: SourceSummary, shape: Shape, across: list[int]
) -> CountsByValue | NormalsByClass:
    if isinstance(shape, Normal):
        counts, means, deviations = (
            tuple(array[across].tolist()) for array in (shape.counts, shape.means, shape.deviations)
        )
        return NormalsByClass(
            source, counts, means, deviations, shape.column in model.schema.names("date")
        )
    size = len(shape.slots)
    if len(shape.axes) == 1 and shape.axes[0].edges is not None:
        # Bins hold about as many rows each, so an even spread of them shows the whole curve.
        lines = np.linspace(0, size - 1, min(size, _LINES)).round().astype(np.int64)
    else:
        lines = np.sort(np.argsort(-shape.counts.sum(axis=1), kind="stable")[:_LINES])
    log = shape.log[lines]
    evidence = np.exp(log) if model.options.plain else lifts(log, model.prior)
    return CountsByValue(
        source,
        _names(model, shape, lines),
        tuple(map(tuple, shape.counts[lines][:, across].tolist())),
        tuple(map(tuple, evidence[:, across].tolist())),
        size - len(lines),
    )


def _clues(model: Model, source: SourceSummary, shape: Lookup) -> list[tuple[float, TopValue]]:
    """The most telling value for each class, of the classes that have the best, by merit."""
    merit = merits(shape.log, shape.counts)
    classes = np.argsort(-merit.max(axis=0), kind="stable")[:_CLUES]
    lines = merit.argmax(axis=0)[classes]
    clues = []
    for name, line, number in zip(_names(model, shape, lines), lines, classes, strict=True):
        if merit[line, number] > 0:
            odds = float(against_rest(shape.log[[line]], number)[0])
            count = float(shape.counts[line, number])
            clue = TopValue(source.title, name, model.classes[number], odds, count)
            clues.append((float(merit[line, number]), clue))
    return clues


def _names(model: Model, shape: Lookup, lines: Offsets) -> tuple[str, ...]:
    names = [slot_names(axis, model.schema) for axis in shape.axes]
    return tuple(
        CROSS.join(short(of_axis[slot]) for of_axis, slot in zip(names, slots, strict=True))
        for slots in shape.slots[lines].tolist()
    )
