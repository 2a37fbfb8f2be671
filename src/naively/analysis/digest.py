"""The most telling parts of a model's evidence, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from naively.analysis.blocks import counted, short
from naively.analysis.reasons import JOINED
from naively.analysis.slots import axis_name, slot_names
from naively.analysis.telling import TellingTerm, against_rest, lifts, merits, telling_terms
from naively.arrays import Floats, Offsets
from naively.evidence.binned import Spikes
from naively.evidence.gaussian import log_density
from naively.evidence.shapes import Bell, Lexicon, Lookup
from naively.model import Model
from naively.options import Label

_TABLES = 10
_LINES = 10
_CLUES = 10
_LEXICONS = 10
_WORDS = 8


@dataclass(frozen=True, slots=True)
class Source:
    """One source of evidence: a column read in one way, or several columns joined."""

    columns: tuple[str, ...]
    form: str
    weight: float
    # How far it moves the classes' probabilities by itself, as a mean over the training rows.
    bits: float

    @property
    def title(self) -> str:
        return JOINED.join(map(short, self.columns))


@dataclass(frozen=True, slots=True)
class Counted:
    """Some of a source's values, each with its rows and its evidence by class.

    Evidence is P(value | class) in a plain model, and log P(class | value) / P(class) otherwise.
    """

    source: Source
    values: tuple[str, ...]
    counts: tuple[tuple[float, ...], ...]
    evidence: tuple[tuple[float, ...], ...]
    omitted: int


@dataclass(frozen=True, slots=True)
class Bells:
    """A column's normal distribution by class. Dates are in seconds since 1970."""

    source: Source
    counts: tuple[float, ...]
    means: tuple[float, ...]
    spreads: tuple[float, ...]
    dated: bool


@dataclass(frozen=True, slots=True)
class Clue:
    """A value that points to a class, which had it `count` times."""

    source: str
    value: str
    label: Label
    # Against the mean of the other classes.
    log_odds: float
    count: float


@dataclass(frozen=True, slots=True)
class Words:
    column: str
    terms: int
    telling: dict[Label, tuple[TellingTerm, ...]]


class Digest(NamedTuple):
    sources: tuple[Source, ...]
    tables: tuple[Counted | Bells, ...]
    strongest: tuple[Clue, ...]
    words: tuple[Words, ...]


def digest(model: Model, across: list[int], down: list[int]) -> Digest:
    """Tables are for the classes numbered in `across`, and words for those in `down`."""
    sources: list[Source] = []
    lexicons: list[Lexicon] = []
    # Only the best shapes so far are kept, as all of them together may not fit in memory.
    best: list[tuple[Source, Lookup | Bell]] = []
    for estimator, evidence in zip(model.tuning.estimators, model.evidence, strict=True):
        shape = evidence.shape()
        if isinstance(shape, Lexicon):
            lexicons.append(shape)
        elif shape.weight and shape.counts.any():
            source = _source(model, shape, across)
            if isinstance(estimator, Spikes):
                form = counted(len(shape.counts), "value") + ", against those around"
                source = replace(source, columns=(f"{source.columns[0]} (exact value)",), form=form)
            sources.append(source)
            best = sorted([*best, (source, shape)], key=lambda pair: -pair[0].bits)[:_TABLES]
    lookups = [(source, shape) for source, shape in best if isinstance(shape, Lookup)]
    clues = [clue for source, shape in lookups for clue in _clues(model, source, shape)]
    return Digest(
        tuple(sorted(sources, key=lambda source: -source.bits)),
        tuple(_table(model, source, shape, across) for source, shape in best),
        tuple(clue for _, clue in sorted(clues, key=lambda pair: -pair[0])[:_CLUES]),
        tuple(_words(model, lexicon, down) for lexicon in lexicons[:_LEXICONS]),
    )


def _words(model: Model, lexicon: Lexicon, classes: list[int]) -> Words:
    found = zip(classes, telling_terms(lexicon, classes, _WORDS), strict=True)
    telling = {model.classes[number]: tuple(terms) for number, terms in found}
    return Words(lexicon.column, lexicon.size, telling)


def _source(model: Model, shape: Lookup | Bell, largest: list[int]) -> Source:
    prior = model.tally.weights / model.tally.weights.sum()
    if isinstance(shape, Bell):
        # The rows of a class are stood in for by two points with its mean and spread.
        means, spreads = shape.means[largest], shape.spreads[largest]
        points = np.append(means - spreads, means + spreads).clip(shape.low, shape.high)
        log = shape.weight * log_density(points[:, None], shape.means, shape.spreads)
        bits = _bits(log, np.tile(prior[largest], 2), prior)
        return Source((shape.column,), "a normal curve", float(shape.weight), bits)
    if len(shape.axes) > 1:
        form = counted(len(shape.slots), "combination")
    else:
        form = counted(len(shape.slots), "value" if shape.axes[0].edges is None else "bin")
    bits = _bits(shape.log, shape.counts.sum(axis=1), prior)
    return Source(tuple(map(axis_name, shape.axes)), form, float(shape.weight), bits)


def _bits(log: Floats, rows: Floats, prior: Floats) -> float:
    """The mean over rows of the divergence of P(c | x) from P(c)."""
    lift = lifts(log, prior)
    return max(float(np.average((np.exp(lift) * lift) @ prior, weights=rows) / np.log(2)), 0.0)


def _table(
    model: Model, source: Source, shape: Lookup | Bell, across: list[int]
) -> Counted | Bells:
    if isinstance(shape, Bell):
        counts, means, spreads = (
            tuple(array[across].tolist()) for array in (shape.counts, shape.means, shape.spreads)
        )
        return Bells(source, counts, means, spreads, shape.column in model.schema.names("date"))
    size = len(shape.slots)
    if len(shape.axes) == 1 and shape.axes[0].edges is not None:
        # Bins hold about as many rows each, so an even spread of them shows the whole curve.
        lines = np.linspace(0, size - 1, min(size, _LINES)).round().astype(np.int64)
    else:
        lines = np.sort(np.argsort(-shape.counts.sum(axis=1), kind="stable")[:_LINES])
    log = shape.log[lines]
    evidence = np.exp(log) if model.options.plain else lifts(log, model.prior)
    return Counted(
        source,
        _names(model, shape, lines),
        tuple(map(tuple, shape.counts[lines][:, across].tolist())),
        tuple(map(tuple, evidence[:, across].tolist())),
        size - len(lines),
    )


def _clues(model: Model, source: Source, shape: Lookup) -> list[tuple[float, Clue]]:
    """The most telling value for each class, of the classes that have the best, by merit."""
    merit = merits(shape.log, shape.counts)
    classes = np.argsort(-merit.max(axis=0), kind="stable")[:_CLUES]
    lines = merit.argmax(axis=0)[classes]
    clues = []
    for name, line, number in zip(_names(model, shape, lines), lines, classes, strict=True):
        if merit[line, number] > 0:
            odds = float(against_rest(shape.log[[line]], number)[0])
            count = float(shape.counts[line, number])
            clue = Clue(source.title, name, model.classes[number], odds, count)
            clues.append((float(merit[line, number]), clue))
    return clues


def _names(model: Model, shape: Lookup, lines: Offsets) -> tuple[str, ...]:
    names = [slot_names(axis, model.schema) for axis in shape.axes]
    return tuple(
        JOINED.join(short(of_axis[slot]) for of_axis, slot in zip(names, slots, strict=True))
        for slots in shape.slots[lines].tolist()
    )
