"""Tuning for text and counts: which terms are counted, and the sources whose weights are fitted."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Sparse
from naively.evidence.bernoulli import Bernoulli
from naively.evidence.curves import BANDS, STEPS, Curves, HeldOutCounts
from naively.evidence.multinomial import Multinomial
from naively.evidence.term_sums import Vocabulary
from naively.evidence.weighted import Weighted
from naively.model import Model
from naively.options import Options
from naively.schema import Schema
from naively.tally.bags import Bag, Words, bag_of
from naively.tally.cells import Documents
from naively.tally.plan import AnyFeature, Plan
from naively.text.tokenizer import GROUPS, OPENING_GROUP, STEM_GROUP, Tokenizer
from naively.tuning.sample import Sample
from naively.tuning.weights import Candidate, fit_weights

_NGRAMS, _OPENING, _STEM = 3, 6, 4
_SMOOTHING = 0.5
# The pull of each slope to its default, for one row. It falls with the root of their number.
_RIDGE = 20.0
# The work of scoring a sample: its terms, and their non-zero counts.
_MOST_TERMS, _MOST_COUNTS = 5_000_000, 30_000_000
_TRIAL_ROWS = 200

# For the text models that keep their textbook form.
_TEXTBOOK_SMOOTHINGS = (0.03, 0.1, 0.3, 1.0)
_TEXTBOOK_WEIGHT = 0.3
# An unsmoothed model rules classes out, which a fit can only take as a large finite gap.
_WIDEST_GAP = 1e4


def plan(schema: Schema, options: Options, sample: Sample, threads: int) -> list[AnyFeature]:
    """What to count for the text and counts columns."""
    texts, model = schema.names("text"), options.text_model
    presence = model not in ("multinomial", "complement")
    tokenizer = _tokenizer(options)
    features: list[AnyFeature] = [Words(name, tokenizer, presence) for name in texts]
    if model == "bernoulli":
        features += [Documents(name) for name in texts]
    if schema.names("counts"):
        features.append(bag_of(schema, presence=presence and model is not None))
    return features


def defaults(schema: Schema, options: Options, plan: Plan) -> list[Curves | Weighted]:
    """Estimators that are sound before any tuning."""
    return [_default(feature, options) for feature in plan if isinstance(feature, Words | Bag)]


def source_count(model: Model) -> int:
    """How many sources `candidates` gives."""
    return sum(
        len(estimator.slopes) * BANDS * STEPS if isinstance(estimator, Curves) else 1
        for estimator in defaults(model.schema, model.options, model.tally.plan)
    )


def most_rows(model: Model, sample: Sample, threads: int) -> int:
    """How many of the sample's rows can be scored in a few seconds, going by the first of them."""
    first, terms, counts = sample.first(_TRIAL_ROWS), 0, 0
    for feature in model.tally.plan:
        if isinstance(feature, Words | Bag):
            vocabulary = Vocabulary(feature, model.tally, 0)
            held, repeats = np.unique(
                vocabulary.reader.matrix(first.rows, threads).indices, return_counts=True
            )
            terms += int(repeats.sum())
            counts += int(np.diff(vocabulary.counts.rows(held).offsets) @ repeats)
    load = max(terms / _MOST_TERMS, counts / _MOST_COUNTS)
    return max(int(len(first) / load), len(first)) if load else len(sample)


def candidates(model: Model, sample: Sample, threads: int) -> list[Candidate]:
    """The held-out evidence of the sample: a candidate for each text, and one for all counts."""
    return [
        _slopes(estimator, model, sample, threads)
        if isinstance(estimator, Curves)
        else _weight(estimator, model, sample, threads)
        for estimator in defaults(model.schema, model.options, model.tally.plan)
    ]


def _tokenizer(options: Options) -> Tokenizer:
    if options.text_model in ("bernoulli", "complement"):
        # One weight for all terms could not mute a kind of term that does harm.
        return Tokenizer(options.ngrams or 1, options.stop_words, punctuation=True)
    return Tokenizer(
        options.ngrams or _NGRAMS,
        options.stop_words,
        punctuation=True,
        markers=True,
        opening=_OPENING,
        stem=_STEM,
    )


def _default(feature: Words | Bag, options: Options) -> Curves | Weighted:
    smoothing = _SMOOTHING if options.smoothing is None else options.smoothing
    min_count = options.min_count or 0
    if options.text_model == "bernoulli":
        return Weighted(Bernoulli(feature, smoothing, min_count), _TEXTBOOK_WEIGHT)
    if options.text_model == "complement":
        return Weighted(Multinomial(feature, smoothing, min_count, True), _TEXTBOOK_WEIGHT)
    groups = [0]
    if isinstance(feature, Words):
        groups = [*range(feature.tokenizer.ngrams), OPENING_GROUP, STEM_GROUP]
    # Each group tells much the same, and the damping has already divided by their number's root.
    straight = (len(groups) ** -0.5,) * (BANDS * STEPS)
    return Curves(feature, dict.fromkeys(groups, straight), smoothing, min_count=min_count)


def _slopes(untuned: Curves, model: Model, sample: Sample, threads: int) -> Candidate:
    """One source for each step of each curve."""
    value = _usual_value(untuned.feature, sample)
    curves = replace(untuned, unit=float(np.clip(sample.unit * value, 1e-100, 1e100)))
    if model.options.smoothing is None:
        curves = replace(curves, smoothing=_SMOOTHING * curves.unit)
    groups = list(curves.slopes)
    default = np.ravel(list(curves.slopes.values()))

    evidence = np.empty((len(default), len(model.classes), len(sample)), np.float32)
    known = np.empty(len(sample), bool)

    def keep(run: HeldOutCounts) -> None:
        evidence[:, :, run.rows] = _sources(run, groups, len(model.classes)) / np.sqrt(value)
        known[run.rows] = run.known

    curves.estimate(model.tally).each_held_out(sample.left_out, threads, keep)

    def build(weights: Floats) -> list[Curves]:
        slopes = map(tuple, (weights / np.sqrt(value)).reshape(len(groups), -1).tolist())
        tuned = replace(curves, slopes=dict(zip(groups, slopes, strict=True)))
        return [tuned] if weights.any() else []

    ridge = np.full(len(default), _RIDGE / np.sqrt(sample.votes.sum()))
    return Candidate(evidence, known, default, ridge, build)


def _sources(run: HeldOutCounts, groups: list[int], classes: int) -> Floats:
    """What each slope multiplies, as (groups × bands × steps, classes, rows)."""
    rows = len(run.known)
    places = np.zeros(GROUPS, np.int64)
    places[groups] = np.arange(len(groups))
    cell = ((places[run.groups] * BANDS + run.band) * classes + run.classes) * rows + run.row
    shape = len(groups), BANDS, classes, rows
    sources = np.empty((STEPS, *shape))
    for step, lifts in zip(sources, run.spans, strict=True):
        whole = np.bincount(cell, lifts, step.size).reshape(shape)
        above = np.bincount(cell, lifts * run.blend, step.size).reshape(shape)
        step[:] = whole - above
        step[:, 1:] += above[:, :-1]
    return np.moveaxis(sources, 0, 2).reshape(-1, classes, rows)


def _usual_value(feature: Words | Bag, sample: Sample) -> float:
    """The typical cell of a matrix, so that it does not matter in what unit the matrix counts."""
    if isinstance(feature, Words) or feature.presence:
        return 1
    values = Sparse.of(sample.rows.bag()).values
    return float(np.median(values[values > 0])) if values.any() else 1


def _weight(untuned: Weighted, model: Model, sample: Sample, threads: int) -> Candidate:
    """A single source: the textbook evidence, at the smoothing that predicts best."""
    targets = sample.targets(model.tally)
    default = np.array([untuned.weight])
    ridge = np.array([_RIDGE / np.sqrt(sample.votes.sum())])

    def smoothed(smoothing: float) -> Candidate:
        inner = replace(untuned.inner, smoothing=smoothing)
        log, known = inner.estimate(model.tally).held_out(sample.left_out, threads)
        log = log.clip(-1e300)
        gaps = (log - log.max(axis=1, keepdims=True)).clip(-_WIDEST_GAP)
        evidence = np.ascontiguousarray(gaps.T[None], np.float32)
        return Candidate(
            evidence,
            known,
            default,
            ridge,
            lambda weights: [Weighted(inner, float(weights[0]))] if weights[0] else [],
        )

    def likelihood(candidate: Candidate) -> float:
        log = fit_weights(candidate.evidence, targets, default, ridge).log
        return float(targets.votes @ log[targets.labels, np.arange(len(sample))])

    if model.options.smoothing is not None:
        return smoothed(model.options.smoothing)
    unit = min(sample.unit * _usual_value(untuned.feature, sample), 1e100)
    return max((smoothed(unit * each) for each in _TEXTBOOK_SMOOTHINGS), key=likelihood)
