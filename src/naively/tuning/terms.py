"""Tuning for text and counts: which terms are counted, and the sources whose weights are fitted.

docs/method-text.md has the equations.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from naively.arrays import Floats, Mask, Sparse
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
from naively.tally.whole import Tally
from naively.text.tokenizer import GROUPS, OPENING_GROUP, STEM_GROUP, Tokenizer
from naively.tuning.ngrams import affordable_ngrams
from naively.tuning.sample import Sample
from naively.tuning.weights import Candidate, Stack, fit_weights

_NGRAMS, _OPENING, _STEM = 3, 6, 4
_SMOOTHING = 0.5
# The pull of each weight to its default, for one row. It falls with the root of their number.
_RIDGE = 20.0
# Default curves that earn less than this weight are flattened, and held more firmly.
_FULL_TRUST, _LEAST_TRUST, _TRUST_RIDGE = 0.5, 0.1, 8.0
# A fit takes time as the cube of its sources, so the slopes of many columns are fitted in runs.
_MOST_SOURCES = 400
# The work of scoring a sample: its terms, and their non-zero counts.
_MOST_TERMS, _MOST_COUNTS = 5_000_000, 30_000_000
_TRIAL_ROWS = 200
# Counts are cut down to presence only if that gains this much log likelihood, on so many rows.
_PRESENCE_GAIN, _PRESENCE_ROWS = 2.0, 3000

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
    if texts and tokenizer.ngrams > 1 and not (options.ngrams or options.max_terms):
        tokenizer = replace(tokenizer, ngrams=affordable_ngrams(tokenizer, sample, threads))
    features: list[AnyFeature] = [Words(name, tokenizer, presence) for name in texts]
    if model == "bernoulli":
        features += [Documents(name) for name in texts]
    if schema.names("counts"):
        if model is None:
            presence = _presence_is_better(schema, options, sample, threads)
        features.append(bag_of(schema, presence=presence))
    return features


def defaults(schema: Schema, options: Options, plan: Plan) -> list[Curves | Weighted]:
    """Estimators that are sound before any tuning."""
    features = [feature for feature in plan if isinstance(feature, Words | Bag)]
    return [_default(feature, options, len(features)) for feature in features]


def source_count(model: Model) -> int:
    """How many sources `candidates` gives."""
    untuned = defaults(model.schema, model.options, model.tally.plan)
    return _source_count(untuned, _tie(untuned))


def most_rows(model: Model, sample: Sample, threads: int) -> int:
    """How many of the sample's rows can be scored in a few seconds."""
    return _affordable(model.tally, sample, threads)


def candidates(model: Model, sample: Sample, threads: int) -> list[Candidate]:
    """The held-out evidence of the sample: a candidate for each text, and one for all counts."""
    untuned = defaults(model.schema, model.options, model.tally.plan)
    return [
        _slopes(estimator, _tie(untuned), model, sample, threads)
        if isinstance(estimator, Curves)
        else _weight(estimator, model, sample, threads)
        for estimator in untuned
    ]


def _tokenizer(options: Options) -> Tokenizer:
    if options.text_model in ("bernoulli", "complement"):
        # One weight for all terms could not mute a kind of term that does harm.
        return Tokenizer(options.ngrams or 1, options.stop_words)
    return Tokenizer(
        options.ngrams or _NGRAMS,
        options.stop_words,
        punctuation=True,
        markers=True,
        opening=_OPENING,
        stem=_STEM,
    )


def _default(feature: Words | Bag, options: Options, columns: int) -> Curves | Weighted:
    if options.text_model not in ("bernoulli", "complement"):
        return _straight(feature, options, columns)
    smoothing = 1 if options.smoothing is None else options.smoothing
    if options.text_model == "bernoulli":
        return Weighted(Bernoulli(feature, smoothing, options.min_count or 0), _TEXTBOOK_WEIGHT)
    inner = Multinomial(feature, smoothing, options.min_count or 0, complement=True)
    return Weighted(inner, _TEXTBOOK_WEIGHT)


def _straight(feature: Words | Bag, options: Options, columns: int) -> Curves:
    groups = [0]
    if isinstance(feature, Words):
        groups = [*range(feature.tokenizer.ngrams), OPENING_GROUP, STEM_GROUP]
    # Like the terms of a row, groups and columns tell much the same, and are damped by the root.
    slopes = ((len(groups) * columns) ** -0.5,) * (BANDS * STEPS)
    smoothing = _SMOOTHING if options.smoothing is None else options.smoothing
    return Curves(feature, dict.fromkeys(groups, slopes), smoothing, 1, options.min_count or 0)


def _in_units(curves: Curves, options: Options, sample: Sample) -> Curves:
    """The same curves for rows and cells of the sample's usual size."""
    unit = _unit(curves.feature, sample)
    smoothing = _SMOOTHING * unit if options.smoothing is None else options.smoothing
    return replace(curves, unit=unit, smoothing=smoothing)


def _unit(feature: Words | Bag, sample: Sample) -> float:
    """The count that a term has when one row holds it."""
    return float(np.clip(sample.unit * _usual_value(feature, sample), 1e-100, 1e100))


def _usual_value(feature: Words | Bag, sample: Sample) -> float:
    if isinstance(feature, Words) or feature.presence:
        return 1
    values = Sparse.of(sample.rows.bag()).values
    return float(np.median(values[values > 0])) if values.any() else 1


def _tie(untuned: list[Curves | Weighted]) -> int:
    """How many neighbouring slopes share a weight: one, a curve's, or a group's."""
    fitting = (tie for tie in (1, STEPS) if _source_count(untuned, tie) <= _MOST_SOURCES)
    return next(fitting, BANDS * STEPS)


def _source_count(untuned: list[Curves | Weighted], tie: int) -> int:
    return sum(
        len(each.slopes) * BANDS * STEPS // tie if isinstance(each, Curves) else 1
        for each in untuned
    )


def _ridge(sources: int, sample: Sample) -> Floats:
    return np.full(sources, _RIDGE / np.sqrt(sample.votes.sum()))


def _slopes(untuned: Curves, tie: int, model: Model, sample: Sample, threads: int) -> Candidate:
    """One source for every `tie` steps of the curves."""
    curves, classes = _in_units(untuned, model.options, sample), len(model.classes)
    groups, default = list(curves.slopes), np.ravel(list(curves.slopes.values()))[::tie]
    # A damped sum grows as the root of the cells' unit.
    scale = _usual_value(curves.feature, sample) ** -0.5
    evidence = np.empty((len(default), classes, len(sample)), np.float32)
    known = np.empty(len(sample), bool)

    def keep(run: HeldOutCounts) -> None:
        sources = _sources(run, groups, classes).reshape(len(default), tie, classes, -1)
        evidence[:, :, run.rows], known[run.rows] = scale * sources.sum(axis=1), run.known

    def build(weights: Floats) -> list[Curves]:
        slopes = map(tuple, (scale * weights).repeat(tie).reshape(len(groups), -1).tolist())
        tuned = replace(curves, slopes=dict(zip(groups, slopes, strict=True)))
        return [tuned] if weights.any() else []

    curves.estimate(model.tally).each_held_out(sample.left_out, threads, keep)
    trust = _trust(np.tensordot(default.astype(np.float32), evidence, 1)[None], model, sample)
    ridge = _ridge(len(default), sample) / trust**2
    return Candidate(evidence, known, trust * default, ridge, build)


def _trust(untuned: Stack, model: Model, sample: Sample) -> float:
    """Below 1 for a column that tells little, whose many slopes would otherwise fit noise."""
    fit = fit_weights(untuned, sample.targets(model.tally), np.ones(1), np.array([_TRUST_RIDGE]))
    return float(np.clip(fit.weights[0] / _FULL_TRUST, _LEAST_TRUST, 1))


def _sources(run: HeldOutCounts, groups: list[int], classes: int) -> Floats:
    """What each slope multiplies, as (groups, bands, steps, classes, rows)."""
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
    return np.moveaxis(sources, 0, 2)


def _weight(untuned: Weighted, model: Model, sample: Sample, threads: int) -> Candidate:
    """A single source: the textbook evidence, at the smoothing that predicts best."""

    def smoothed(smoothing: float) -> Candidate:
        inner = replace(untuned.inner, smoothing=smoothing)
        evidence, known = _one_source(inner, model.tally, sample, threads)

        def build(weights: Floats) -> list[Weighted]:
            return [Weighted(inner, float(weights[0]))] if weights[0] else []

        return Candidate(evidence, known, np.array([untuned.weight]), _ridge(1, sample), build)

    if model.options.smoothing is not None:
        return smoothed(model.options.smoothing)
    unit = _unit(untuned.feature, sample)
    choices = (smoothed(unit * each) for each in _TEXTBOOK_SMOOTHINGS)
    return max(choices, key=lambda choice: _likelihood(choice.evidence, model.tally, sample))


def _presence_is_better(schema: Schema, options: Options, sample: Sample, threads: int) -> bool:
    """Word counts mostly tell more as presence, and amounts do not, so both are tried."""
    bags = bag_of(schema, presence=False), bag_of(schema, presence=True)
    tally = sample.counted(bags, threads)
    first = sample.first(min(_PRESENCE_ROWS, _affordable(tally, sample, threads)))
    likelihoods = []
    for bag in bags:
        curves = _in_units(_straight(bag, options, 1), options, first)
        evidence = _one_source(curves, tally, first, threads)[0] * _usual_value(bag, first) ** -0.5
        likelihoods.append(_likelihood(evidence, tally, first))
    return likelihoods[1] > likelihoods[0] + _PRESENCE_GAIN


def _one_source(
    estimator: Curves | Multinomial | Bernoulli, tally: Tally, sample: Sample, threads: int
) -> tuple[Stack, Mask]:
    log, known = estimator.estimate(tally).held_out(sample.left_out, threads)
    log = log.clip(-1e300)
    gaps = (log - log.max(axis=1, keepdims=True)).clip(-_WIDEST_GAP)
    return np.ascontiguousarray(gaps.T[None], np.float32), known


def _likelihood(source: Stack, tally: Tally, sample: Sample) -> float:
    """The log likelihood of the sample's labels from one source alone, at its best weight."""
    log = fit_weights(source, sample.targets(tally), np.ones(1), _ridge(1, sample)).log
    return float(sample.votes @ log[sample.labels, np.arange(len(sample))])


def _affordable(tally: Tally, sample: Sample, threads: int) -> int:
    """How many rows stay within the limits on work, going by the first of them."""
    first, terms, counts = sample.first(_TRIAL_ROWS), 0, 0
    for feature in tally.plan:
        if isinstance(feature, Words | Bag):
            vocabulary = Vocabulary(feature, tally, 0)
            met = vocabulary.reader.matrix(first.rows, threads).indices
            distinct, repeats = np.unique(met, return_counts=True)
            terms += len(met)
            counts += int(np.diff(vocabulary.counts.rows(distinct).offsets) @ repeats)
    load = max(terms / _MOST_TERMS, counts / _MOST_COUNTS)
    return max(int(len(first) / load), len(first)) if load else len(sample)
