"""The most informative parts of a model's evidence, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from naively.arrays import Floats, Offsets
from naively.display.formatting import counted, short
from naively.display.slot_names import axis_name, combination_names
from naively.evidence.shapes import Lexicon, Lookup, Multivariate, Normal, Shape, has_evidence
from naively.model import Model
from naively.options import Label
from naively.summarising.informative import (
    InformativeTerm,
    against_rest,
    informative_terms,
    informativeness,
    lifts,
    listed_lexicons,
)
from naively.tally.feature import CROSS
from naively.tally.vectors import together

_TABLES = 10
_LINES = 10
_TOP_VALUES = 10
_LEXICONS = 10
_WORDS = 8
_MULTIVARIATE = "a multivariate normal"


@dataclass(frozen=True, slots=True)
class SourceSummary:
    """One source of evidence: a column read in one way, a feature cross, or several numbers."""

    columns: tuple[str, ...]
    form: str
    weight: float
    # The KL divergence of its posterior from the prior, averaged over the training rows.
    bits: float

    @property
    def title(self) -> str:
        columns = tuple(map(short, self.columns))
        return together(columns) if self.form == _MULTIVARIATE else CROSS.join(columns)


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


class Highlights(TypedDict):
    sources: tuple[SourceSummary, ...]
    tables: tuple[CountsByValue | NormalsByClass, ...]
    strongest: tuple[TopValue, ...]
    words: tuple[TopTerms, ...]


def highlights(model: Model, across: list[int], down: list[int]) -> Highlights:
    """Tables are for the classes numbered in `across`, and terms for those in `down`."""
    sources: list[SourceSummary] = []
    # Only the best shapes so far are kept, as all of them together may not fit in memory.
    best: list[tuple[SourceSummary, Lookup | Normal]] = []
    for evidence in model.evidence:
        if (shape := evidence.shape()) and has_evidence(shape):
            source = _source(model, shape, across)
            sources.append(source)
            if not isinstance(shape, Multivariate):
                best = sorted([*best, (source, shape)], key=lambda pair: -pair[0].bits)[:_TABLES]
    tables: list[CountsByValue | NormalsByClass] = []
    top: list[tuple[float, TopValue]] = []
    for source, shape in best:
        if isinstance(shape, Normal):
            tables.append(_normals(model, source, shape, across))
        else:
            tables.append(_counts(model, source, shape, across))
            top += _top_values(model, source, shape)
    return {
        "sources": tuple(sorted(sources, key=lambda source: -source.bits)),
        "tables": tuple(tables),
        "strongest": tuple(value for _, value in sorted(top, key=lambda p: -p[0])[:_TOP_VALUES]),
        "words": tuple(
            _top_terms(model, each, down) for each in listed_lexicons(model)[:_LEXICONS]
        ),
    }


def _top_terms(model: Model, lexicon: Lexicon, classes: list[int]) -> TopTerms:
    found = zip(classes, informative_terms(lexicon, classes, _WORDS), strict=True)
    by_class = {model.classes[number]: tuple(terms) for number, terms in found}
    return TopTerms(lexicon.column, lexicon.size, by_class)


def _source(model: Model, shape: Shape, largest: list[int]) -> SourceSummary:
    prior = model.tally.weights / model.tally.weights.sum()
    if isinstance(shape, Normal):
        # Approximate each class's rows by two points, one standard deviation from its mean.
        means, deviations = shape.means[largest], shape.deviations[largest]
        log = shape.log_at(np.append(means - deviations, means + deviations))
        bits = _bits(log, np.tile(prior[largest], 2), prior)
        return SourceSummary((shape.column,), "a normal curve", float(shape.weight), bits)
    if isinstance(shape, Multivariate):
        # Approximate each class's rows by its mean.
        bits = _bits(shape.log_at_points(shape.centres[largest]), prior[largest], prior)
        return SourceSummary(shape.columns, _MULTIVARIATE, float(shape.weight), bits)
    if len(shape.axes) > 1:
        form = counted(len(shape.slots), "combination")
    else:
        form = counted(len(shape.slots), "value" if shape.axes[0].edges is None else "bin")
    bits = _bits(shape.log, shape.counts.sum(axis=1), prior)
    *first, last = map(axis_name, shape.axes)
    last += f" ({shape.qualifier})" if shape.qualifier else ""
    return SourceSummary((*first, last), form, float(shape.weight), bits)


def _bits(log: Floats, rows: Floats, prior: Floats) -> float:
    """The mean over rows of the KL divergence of P(c | x) from P(c), in bits."""
    lift = lifts(log, prior)
    return max(float(np.average((np.exp(lift) * lift) @ prior, weights=rows) / np.log(2)), 0.0)


def _normals(
    model: Model, source: SourceSummary, shape: Normal, across: list[int]
) -> NormalsByClass:
    arrays = shape.counts, shape.means, shape.deviations
    counts, means, deviations = (tuple(array[across].tolist()) for array in arrays)
    dated = shape.column in model.schema.names("date")
    return NormalsByClass(source, counts, means, deviations, dated)


def _counts(model: Model, source: SourceSummary, shape: Lookup, across: list[int]) -> CountsByValue:
    size = len(shape.slots)
    if len(shape.axes) == 1 and shape.axes[0].edges is not None:
        # Bins hold about as many rows each, so evenly spaced ones show the whole curve.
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


def _top_values(model: Model, source: SourceSummary, shape: Lookup) -> list[tuple[float, TopValue]]:
    """Each class's most informative value and its score, for the classes that score highest."""
    scores = informativeness(shape.log, shape.counts)
    classes = np.argsort(-scores.max(axis=0), kind="stable")[:_TOP_VALUES]
    lines = scores.argmax(axis=0)[classes]
    found = []
    for name, line, number in zip(_names(model, shape, lines), lines, classes, strict=True):
        if (score := float(scores[line, number])) > 0:
            odds = float(against_rest(shape.log[[line]], number)[0])
            count = float(shape.counts[line, number])
            found.append((score, TopValue(source.title, name, model.classes[number], odds, count)))
    return found


def _names(model: Model, shape: Lookup, lines: Offsets) -> tuple[str, ...]:
    return tuple(CROSS.join(map(short, n)) for n in combination_names(shape, lines, model.schema))
