"""Tuning for text and counts: which terms are counted, and the sources whose weights are fitted.

docs/methods/text.md has the equations.
"""

from __future__ import annotations

from collections import Counter
from itertools import combinations
from math import prod

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Sparse
from naively.evidence.bernoulli import Bernoulli
from naively.evidence.multinomial import Multinomial
from naively.evidence.protocol import Family
from naively.evidence.term_curves import BANDS, KNOTS, STEPS, LeaveOneOutCounts, TermCurves
from naively.evidence.weighted import Weighted
from naively.model import Model
from naively.options import Options
from naively.schema import Schema
from naively.schema.identifiers import are_serial
from naively.tally.bags import Bag, Words, bag_of, term_features
from naively.tally.counts import sum_overlaps
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.text.tokenizer import GROUPS, TOKENIZER_VERSION, Tokenizer
from naively.tuning.ngrams import affordable_ngrams
from naively.tuning.sample import Sample
from naively.tuning.single_weight import candidate, one_source, ridge_for
from naively.tuning.weights import Candidate, FitTargets, Stack, fit_weights

_NGRAMS, _OPENING, _STEM = 3, 6, 4
_SMOOTHING = 0.5
# Default curves whose fitted weight is under _FULL_WEIGHT are shrunk, and regularised harder.
_FULL_WEIGHT, _MIN_SHRINKAGE, _SHRINKAGE_RIDGE = 0.5, 0.1, 8.0
# A fit's time is cubic in its sources, so past this many, neighbouring slopes share a weight.
_MAX_SOURCES = 400
# Bounds on the work of scoring a sample: its terms, and their non-zero counts.
_MAX_TERMS, _MAX_COUNTS = 5_000_000, 50_000_000
_TRIAL_ROWS = 200
_NUMBERED_WORDS = 4
# Counts are binarized only if that gains this much log likelihood, on at most this many rows.
_PRESENCE_GAIN, _PRESENCE_ROWS = 2.0, 3000

# For the text models that keep their textbook form.
TEXTBOOK_MODELS = ("bernoulli", "complement")
_TEXTBOOK_SMOOTHINGS = (0.03, 0.1, 0.3, 1.0)
_TEXTBOOK_WEIGHT = 0.3


def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> Plan:
    """What to count for the text and counts columns."""
    texts, model = schema.names("text"), options.text_model
    presence = model not in ("multinomial", "complement")
    tokenizer = word_tokenizer(options)
    if texts and tokenizer.ngrams > 1 and not (options.ngrams or options.max_terms):
        tokenizer = replace(tokenizer, ngrams=affordable_ngrams(tokenizer, sample, threads))
    features: Plan = tuple(
        Words(
            name, replace(tokenizer, stem=0) if is_numbered(name, sample) else tokenizer, presence
        )
        for name in texts
    )
    if schema.names("counts"):
        if model is None:
            presence = _presence_is_better(schema, options, sample, threads)
        features += (bag_of(schema, presence=presence),)
    return tuple(feature for family in defaults(options, features) for feature in family.plan)


def defaults(options: Options, plan: Plan) -> list[Family]:
    """Settings that are sound before any tuning."""
    if options.text_model in TEXTBOOK_MODELS:
        return [_textbook(f, options, options.smoothing_or(1.0)) for f in term_features(plan)]
    features = term_features(plan)
    # The words and the characters of a column say much the same, so they share one weight.
    alike = Counter(feature.columns for feature in features)
    return [_linear(f, options, len(features) * alike[f.columns]) for f in features]


def copied_columns(sample: Sample) -> dict[str, str]:
    """The text columns that repeat another cell for cell, each with the reason to drop it."""
    rows, copied = sample.rows, {}
    for first, other in combinations(sorted(rows.schema.names("text")), 2):
        if other not in copied and rows.texts(first) == rows.texts(other):
            copied[other] = f"it says the same as {first!r}"
    return copied


def source_count(model: Model) -> int:
    """How many sources `candidates` gives."""
    if model.options.text_model in TEXTBOOK_MODELS:
        return len(term_features(model.tally.plan))
    untuned = _linear_curves(model.options, model.tally.plan)
    return _source_count(untuned, _tie(untuned, model.options))


def candidates(model: Model, sample: Sample, threads: int) -> list[Candidate]:
    """The sample's leave-one-out evidence: a candidate for each text, and one for all counts."""
    if model.options.text_model in TEXTBOOK_MODELS:
        return [_weight(f, model, sample, threads) for f in term_features(model.tally.plan)]
    untuned = _linear_curves(model.options, model.tally.plan)
    return [
        _slopes(curves, _tie(untuned, model.options), model, sample, threads) for curves in untuned
    ]


def is_numbered(name: str, sample: Sample) -> bool:
    """Whether a text column holds a few words and a serial number, as in `Web order 1001`.

    It is read by whole words alone, since part of the number tells how the file was sorted.
    """
    return are_serial(sample.rows.texts(name), (), words=_NUMBERED_WORDS)


def word_tokenizer(options: Options) -> Tokenizer:
    if options.text_model in TEXTBOOK_MODELS:
        # One weight for all terms could not mute a kind of term that does harm.
        return Tokenizer(options.ngrams or 1, options.stop_words, version=TOKENIZER_VERSION)
    return Tokenizer(
        options.ngrams or _NGRAMS,
        options.stop_words,
        punctuation=True,
        markers=True,
        opening=_OPENING,
        stem=_STEM,
        version=TOKENIZER_VERSION,
        unaccented=True,
    )


def _textbook(feature: Words | Bag, options: Options, smoothing: float) -> Weighted:
    min_count = options.min_count or 0
    if options.text_model == "bernoulli":
        return Weighted(Bernoulli(feature, smoothing, min_count), _TEXTBOOK_WEIGHT)
    return Weighted(Multinomial(feature, smoothing, min_count, complement=True), _TEXTBOOK_WEIGHT)


def _linear_curves(options: Options, plan: Plan) -> list[TermCurves]:
    features = term_features(plan)
    return [_linear(feature, options, len(features)) for feature in features]


def _linear(feature: Words | Bag, options: Options, columns: int) -> TermCurves:
    tokenizer = feature.tokenizer
    groups = tokenizer.groups if tokenizer else [0]
    # Groups and columns are correlated, like the terms of a row, so they too are scaled by 1/√n.
    slopes = ((len(groups) * columns) ** -0.5,) * (BANDS * STEPS)
    smoothing = options.smoothing_or(_SMOOTHING)
    return TermCurves(feature, dict.fromkeys(groups, slopes), smoothing, 1, options.min_count or 0)


def _in_units(curves: TermCurves, options: Options, sample: Sample) -> TermCurves:
    """The same curves, scaled to the sample's typical row weight and cell value."""
    unit = _unit(curves.feature, sample)
    return replace(curves, unit=unit, smoothing=options.smoothing_or(_SMOOTHING * unit))


def _unit(feature: Words | Bag, sample: Sample) -> float:
    """The count that a term has when one row holds it."""
    return float(np.clip(sample.unit * _usual_value(feature, sample), 1e-100, 1e100))


def _usual_value(feature: Words | Bag, sample: Sample) -> float:
    if feature.tokenizer or feature.presence:
        return 1
    values = Sparse.of(sample.rows.bag()).values
    return float(np.median(values[values > 0])) if values.any() else 1


def _tie(untuned: list[TermCurves], options: Options) -> int:
    """How many neighbouring slopes share a weight: one, a curve's, or a group's."""
    # Beside an encoder the terms matter less, and it needs the memory.
    ties = (STEPS,) if options.encoder else (1, STEPS)
    fitting = (tie for tie in ties if _source_count(untuned, tie) <= _MAX_SOURCES)
    return next(fitting, BANDS * STEPS)


def _source_count(untuned: list[TermCurves], tie: int) -> int:
    return sum(len(curves.slopes) * BANDS * STEPS // tie for curves in untuned)


def _slopes(untuned: TermCurves, tie: int, model: Model, sample: Sample, threads: int) -> Candidate:
    """One source for every `tie` steps of the curves."""
    curves, classes = _in_units(untuned, model.options, sample), len(model.classes)
    groups, default = list(curves.slopes), np.ravel(list(curves.slopes.values()))[::tie]
    # A damped sum grows as the root of the cells' unit.
    scale = _usual_value(curves.feature, sample) ** -0.5
    evidence = np.empty((len(default), classes, len(sample)), np.float32)
    known = np.empty(len(sample), bool)

    def keep(chunk: LeaveOneOutCounts) -> None:
        sources = _sources(chunk, groups, classes).reshape(len(default), tie, classes, -1)
        evidence[:, :, chunk.rows], known[chunk.rows] = scale * sources.sum(axis=1), chunk.known

    def build(weights: Floats) -> list[TermCurves]:
        slopes = map(tuple, (scale * weights).repeat(tie).reshape(len(groups), -1).tolist())
        tuned = replace(curves, slopes=dict(zip(groups, slopes, strict=True)))
        return [tuned] if weights.any() else []

    curves.estimate(model.tally).each_leave_one_out(sample.left_out, threads, keep)
    at_default = np.tensordot(default.astype(np.float32), evidence, 1)[None]
    shrinkage = _shrinkage(at_default, sample.targets(model.tally))
    ridge = ridge_for(len(default), sample) / shrinkage**2
    return Candidate(evidence, known, shrinkage * default, ridge, build)


def _shrinkage(untuned: Stack, targets: FitTargets) -> float:
    """A factor below 1 for a weak column, whose many slopes would otherwise fit noise."""
    fit = fit_weights(untuned, targets, np.ones(1), np.array([_SHRINKAGE_RIDGE]))
    return float(np.clip(fit.weights[0] / _FULL_WEIGHT, _MIN_SHRINKAGE, 1))


def _sources(chunk: LeaveOneOutCounts, groups: list[int], classes: int) -> Floats:
    """What each slope multiplies, as (groups, bands, steps, classes, rows)."""
    rows = len(chunk.known)
    places = np.zeros(GROUPS, np.int64)
    places[groups] = np.arange(len(groups))
    curve = places.take(chunk.groups) * BANDS + chunk.band
    cells = (curve * classes + chunk.classes) * rows + chunk.row
    shape, intervals = (len(groups), BANDS, classes, rows), (chunk.unseen, chunk.odds, chunk.times)
    sums = sum_overlaps(intervals, KNOTS, cells, prod(shape), later=(chunk.blend, classes * rows))
    return np.moveaxis(sums.reshape(*shape, STEPS), -1, 2)


def _weight(feature: Words | Bag, model: Model, sample: Sample, threads: int) -> Candidate:
    """A single source: the textbook evidence, at the smoothing that predicts best."""

    def smoothed(smoothing: float) -> Candidate:
        return candidate(_textbook(feature, model.options, smoothing), model.tally, sample, threads)

    if model.options.smoothing is not None:
        return smoothed(model.options.smoothing)
    choices = (smoothed(_unit(feature, sample) * each) for each in _TEXTBOOK_SMOOTHINGS)
    return max(choices, key=lambda choice: log_likelihood(choice.evidence, model.tally, sample))


def _presence_is_better(schema: Schema, options: Options, sample: Sample, threads: int) -> bool:
    """Binarizing usually helps word counts and harms other amounts, so both are tried."""
    bags = bag_of(schema, presence=False), bag_of(schema, presence=True)
    tally = sample.counted(bags, threads)
    first = sample.first(min(_PRESENCE_ROWS, most_rows(tally, sample, threads)))
    counted, binarized = (
        log_likelihood(untuned_evidence(bag, options, tally, first, threads), tally, first)
        for bag in bags
    )
    return binarized > counted + _PRESENCE_GAIN


def untuned_evidence(
    feature: Words | Bag, options: Options, tally: Tally, sample: Sample, threads: int
) -> Stack:
    """The sample's leave-one-out evidence under the default curves, as one source."""
    curves = _in_units(_linear(feature, options, 1), options, sample)
    evidence = one_source(curves, tally, sample, threads)[0]
    evidence *= _usual_value(feature, sample) ** -0.5
    return evidence


def log_likelihood(sources: Stack, tally: Tally, sample: Sample) -> float:
    """The log likelihood of the sample's labels from these sources alone, at their best weights."""
    default = np.full(len(sources), max(len(sources), 1) ** -0.5)
    log = fit_weights(sources, sample.targets(tally), default, ridge_for(len(sources), sample)).log
    return float(sample.scaled_weights @ log[sample.labels, np.arange(len(sample))])


def most_rows(tally: Tally, sample: Sample, threads: int) -> int:
    """How many of the sample's rows can be scored in a few seconds, going by the first of them."""
    first, terms, counts = sample.first(_TRIAL_ROWS), 0, 0
    for feature in term_features(tally.plan):
        reader = feature.reader(tally.parts[feature])
        met = reader.matrix(first.rows, threads).indices
        distinct, repeats = np.unique(met, return_counts=True)
        terms += len(met)
        counts += int(np.diff(reader.tally.rows(distinct).offsets) @ repeats)
    load = max(terms / _MAX_TERMS, counts / _MAX_COUNTS)
    return max(int(len(first) / load), len(first)) if load else len(sample)
