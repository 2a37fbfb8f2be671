"""Self-training: guess the labels of unlabelled rows, and count them at a small weight.

The guesses go into a second copy of each feature of terms or of an encoder's vectors, so the
labelled counts stay as they are. docs/methods/few-labels.md has the method.
"""

import copy
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from naively.base import types
from naively.base.errors import Message, NaivelyError, Option, warn
from naively.base.options import Kind, Options
from naively.base.types import Floats, Ids, Mask, Offsets, Record, fixed_point, places_in_runs
from naively.io.batch import Batch, Source, concatenate
from naively.io.cells import is_lists
from naively.model import Embedding, Family, LeftOut, Model, Plan, Tally, Weighted, target_of
from naively.model.covariances import OuterProducts
from naively.model.model import Guesses
from naively.model.term_curves import TermCurves
from naively.schema import Labelled, Rows, Schema, row_hashes
from naively.schema.coding import coded
from naively.schema.inference import rows_to_score
from naively.schema.multilabel import multilabelled
from naively.training.grouping import subtracted
from naively.training.sample import Sample
from naively.training.tuner import one_blas_thread
from naively.training.weights import log_softmax
from naively.training.words import TEXTBOOK_MODELS

# Bounds on the pool of rows to guess.
_MAX_ROWS, _MAX_SCORES, _MAX_BYTES = 50_000, 2**23, 16 * 2**20
# In each round, a class takes this share of its quota of rows. Names are a poorer start.
_SHARES = (0.25, 0.45, 0.65, 0.85)
_SHARES_FROM_NAMES = (*_SHARES, 0.9, 0.9)
# From names, a quota is at most the mean class size, or up to _LARGEST times that if the sizes'
# coefficient of variation is above _EVEN. Without a cap, rows that match no name flood one class.
_EVEN, _LARGEST = 0.5, 3.0
# Up to this many classes, names keep half of the evidence. From this many, sizes may be balanced.
FEW_CLASSES, _MANY_CLASSES = 4, 10
# Without an encoder, the names' first evidence stays in every round, at up to half of this weight.
_NAMES_WEIGHT = 4.0
# A guess weighs this much of a row at most. Under tuned weights, all of them together weigh at most
# this many times the labelled rows.
_WEIGHT, _TOTAL_WEIGHT = 0.3, 2.0
# For vectors: the log odds of one unit of cosine, and the weight of a class's labelled centroid
# beside its guessed one.
_CONCENTRATION, _ANCHOR = 15.0, 0.2
# The check holds out a fold of the labels at a time, until it has this many rows.
_FOLDS, _CHECKED_ROWS = 4, 500
# A smaller rise in the log loss of few labels is mostly chance.
_HARM = 1.03
_SCALES = np.geomspace(1 / 8, 2, 17)
# How strongly a scale is held near 1, which matters when few rows are held out.
_RIDGE = 2.0

# Log evidence as (rows, classes), and which rows have any.
Scores: TypeAlias = tuple[Floats, Mask]


class Pool(Record):
    """A random sample of distinct rows. Of identical rows, it holds the first."""

    batch: Batch
    # Counted from 0 in the whole input.
    positions: Offsets
    copies: Offsets
    keys: types.Hashes
    # How many rows it was drawn from.
    total: int

    def take(self, rows: Offsets) -> "Pool":
        arrays = self.positions[rows], self.copies[rows], self.keys[rows]
        return Pool(self.batch.take(rows), *arrays, self.total)


def draw_pool(schema: Schema, batches: Iterable[Batch], most: int, seed: int = 0) -> Pool:
    """Up to `most` rows that have no label. The choice does not depend on the input's order."""
    none = np.empty(0, np.int64)
    pool, start = Pool(Batch({}, 0), none, none, none.astype(np.uint64), 0), 0
    # Multiplying by an odd number permutes the hashes, so that each seed has its own smallest.
    factor = np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
    for rows in rows_to_score(schema, batches):
        batch = rows.batch
        keys, wanted = row_hashes(rows) * factor, has_no_label(schema, batch)
        positions = np.arange(start, start + batch.size)
        more = Pool(batch, positions, wanted.astype(np.int64), keys, int(wanted.sum()))
        more, start = _smallest(more, most), start + batch.size
        pool = joined(pool, more, most)
    return pool


def has_no_label(schema: Schema, batch: Batch) -> Mask:
    if (name := batch.name_of(schema.label)) is None:
        return np.ones(batch.size, bool)
    if is_lists(batch.columns[name]):
        sets = multilabelled(Rows(schema.replace(weight=None), batch)).sets
        return np.asarray(np.diff(sets.offsets) == 0)
    return coded(batch.columns[name], schema.missing).codes < 0


def _smallest(pool: Pool, most: int) -> Pool:
    """The distinct rows with the smallest keys, in the order of those."""
    rows = np.flatnonzero(pool.copies)
    _, first, same = np.unique(pool.keys[rows], return_index=True, return_inverse=True)
    copies = np.bincount(same, pool.copies[rows]).astype(np.int64)
    most = min(most, _MAX_BYTES * pool.batch.size // max(pool.batch.nbytes, 1) + 1)
    return pool.take(rows[first[:most]]).replace(copies=copies[:most])


def joined(one: Pool, other: Pool, most: int) -> Pool:
    """The sample of both pools' rows."""
    if not (one.total and other.total):
        return one if one.total else other
    both = Pool(
        concatenate([one.batch, other.batch]),
        np.append(one.positions, other.positions),
        np.append(one.copies, other.copies),
        np.append(one.keys, other.keys),
        one.total + other.total,
    )
    return _smallest(both, most)


def check_self_training(asked: Option, schema: Schema, options: Options, *kinds: Kind) -> None:
    """Refuse self-training for a multilabel or textbook model, or without a column of `kinds`."""
    target_of(schema).require_one_label(asked, "Leave it out.")
    if options.plain or options.text_model in TEXTBOOK_MODELS:
        option = Option("plain" if options.plain else "text_model")
        cause = Message("{} needs the tuned model, and {} asks for a textbook one.", asked, option)
        raise NaivelyError(cause, "Leave one of them out.")
    schema.require(asked, *kinds)


def pool_size(classes: int) -> int:
    return min(_MAX_ROWS, _MAX_SCORES // classes)


def pool_of(model: Model, unlabelled: Source) -> Pool:
    """A sample of these rows, whatever labels they have."""
    schema = model.schema.replace(label=None)
    pool = draw_pool(schema, unlabelled.batches(), pool_size(len(model.classes)))
    if not pool.total:
        cause = f"{unlabelled.name} has no rows to guess the labels of."
        raise NaivelyError(cause, Message("Give some, or leave out {unlabelled}."))
    return pool


def self_trained(model: Model, sample: Sample, pool: Pool) -> Model:
    """The model self-trained on the pool, or unchanged if that raises the held-out log loss."""
    if not _texts(model):
        warn("The rows without labels were left out, since the model gives text no weight.")
        return model
    rows = Rows(model.schema, pool.batch)
    scale = _checked_scale(model, sample, rows)
    return model if scale is None else with_guesses(model, rows, sample.unit, scale)


def retuned(model: Model, guesses: Guesses, sample: Sample) -> Model:
    """Restore the guessed counts to a model that was just tuned on the sample without them.

    Those from class names were never checked, and are dropped once labels show that they do harm.
    """
    if not (model.tuning.names and model.tuning.fitted):
        return _reading_guesses(model, guesses.rows, guesses.scale)
    sample, guessing = sample.first(_FOLDS * _CHECKED_ROWS), _reading_guesses(model)
    scale = _scale(_scores(guessing, sample.left_out), sample)
    if scale is None:
        return guessing.without_guesses
    return _reading_guesses(model, guesses.rows, scale)


def _reading_guesses(model: Model, rows: int = 0, scale: float = 1) -> Model:
    """The model, reading text by the counts with guesses, at `scale` times the weight."""
    labelled: tuple[Any, ...] = model.tuning.estimators
    estimators, kept = [], _kept_share(model)
    for family in labelled:
        if not _reads_text(family) or (feature := _copy(family.feature)) not in model.tally.parts:
            estimators.append(family)
        elif isinstance(family, TermCurves):
            estimators.append(family.times(scale).replace(feature=feature))
        else:
            inner, weight = family.inner, scale * family.weight
            estimators.append(Weighted(inner.replace(feature=feature), weight * (1 - kept)))
            estimators.append(Weighted(inner, weight * kept))
    return model.with_tuning(estimators=tuple(estimators), guesses=Guesses(rows, scale, labelled))


def _reads_text(family: Family) -> bool:
    return isinstance(family, TermCurves) or isinstance(family.feature, Embedding)


def _texts(model: Model) -> list[Family]:
    return [*filter(_reads_text, model.tuning.estimators)]


def _copy(feature: Any) -> Any:
    """The feature that counts the guesses too."""
    return feature.replace(guessed=True)


def _kept_share(model: Model) -> float:
    """How much of the evidence stays with the labelled rows, or with the names.

    Self-training clusters by topic, which tends to match the classes only when those are many.
    """
    return 0.5 if model.tuning.fitted else min(0.5, FEW_CLASSES / 2 / len(model.classes))


@one_blas_thread()
def with_guesses(
    model: Model, rows: Rows, unit: float, scale: float, named: Scores | None = None
) -> Model:
    """The model with copies of its counts that also hold guesses for the rows, read at `scale`.

    The guesses start from the model's own evidence, or from that of the classes' names, `named`.
    """
    families, tally = _texts(model), copy.copy(model.tally)
    features = [family.feature for family in families]
    tally.parts = tally.parts | {_copy(each): copy.deepcopy(tally[each]) for each in features}
    model = model.replace(tally=tally)
    moved = _texts(_reading_guesses(model))
    curves = [family for family in moved if isinstance(family, TermCurves)]
    embeddings = [feature for feature in features if isinstance(feature, Embedding)]
    kept = [family for family in moved if family.feature in embeddings]
    most = np.inf if named else _TOTAL_WEIGHT * tally.total / (_SHARES[-1] * rows.size)

    def add(copies: Plan, labels: Ids, chosen: Offsets) -> Tally:
        guesses, taken = Tally(copies), Rows(model.schema, rows.batch.take(chosen))
        guesses.admit(model.classes)
        weights = fixed_point(np.full(len(chosen), min(_WEIGHT * unit, most)))
        guesses.count(Labelled(taken, labels[chosen], weights, model.classes.labels))
        for feature, part in guesses.parts.items():
            tally[feature].add(part)
        return guesses

    rest, former = _without_text(model, rows), Tally(())
    texts, known = named or summed_evidence(families, tally, rows)
    first = log = log_softmax((rest + texts).T)
    rest += summed_evidence(kept, tally, rows)[0]
    if named and not kept:
        rest += _NAMES_WEIGHT * _kept_share(model) * texts
    for share in _SHARES_FROM_NAMES if named else _SHARES:
        labels = log.argmax(axis=0).astype(np.int32)
        # Names give no class shares, so estimate the quotas, and rank rows by their first scores.
        quotas = _quotas(labels[known], len(log)) if named else rows.size * model.prior
        sureness = (first if named else log)[labels, np.arange(rows.size)]
        order = np.flatnonzero(known)[np.lexsort((-sureness[known], labels[known]))]
        chosen = np.sort(order[places_in_runs(labels[order]) < share * quotas[labels[order]]])
        guesses = add(tuple(family.feature for family in curves), labels, chosen)
        for feature, part in former.parts.items():
            tally[feature].subtract(part)
        former, (texts, had_terms) = guesses, summed_evidence(curves, tally, rows)
        for feature in embeddings:
            points = feature.points(rows).values
            sums = np.exp(log[:, chosen]) @ points[chosen]
            texts += _by_centroids(points, sums, tally[feature]) * (1 - _kept_share(model))
        if named:
            rest += _balancing(np.exp(log_softmax((rest + texts).T)).mean(axis=1))
        log, known = log_softmax((rest + texts).T), known | had_terms
    add(tuple(map(_copy, embeddings)), log.argmax(axis=0).astype(np.int32), chosen)
    tally.prune(model.options.max_terms)
    return _reading_guesses(model, len(chosen), scale)


def _quotas(labels: Ids, classes: int) -> Floats:
    """Each class's number of rows, capped. The cap is higher when the sizes are more uneven."""
    sizes, mean = np.bincount(labels, minlength=classes), max(len(labels), 1) / classes
    return sizes.clip(max=mean * np.clip(sizes.var() / (_EVEN * mean) ** 2, 1, _LARGEST))


def _balancing(shares: Floats) -> Floats:
    """Offsets that go halfway to equal class shares, if the classes are many and nearly equal."""
    is_even = len(shares) >= _MANY_CLASSES and shares.std() < _EVEN * shares.mean()
    return -np.log(shares.clip(1e-9)) / 2 if is_even else np.zeros(len(shares))


def _by_centroids(points: Floats, guessed: Floats, labelled: OuterProducts) -> Floats:
    """A step of soft spherical k-means, given each class's sum of guessed points."""
    centroids = directions(directions(guessed) + _ANCHOR * directions(labelled.sums))
    return _CONCENTRATION * directions(points) @ centroids.T


def directions(vectors: Floats) -> Floats:
    """Each row scaled to length 1, unless it is 0."""
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
    return scaled


def _checked_scale(model: Model, sample: Sample, rows: Rows) -> float | None:
    """The scale of evidence that calibrates the guesses on held-out labels. None if they harm."""
    # Each class is spread over the folds, and a class of one row is never held out.
    sizes = np.bincount(sample.labels)[sample.labels]
    order = np.argsort(sample.labels, kind="stable")
    folds = np.where(sizes > 1, np.argsort(order) % _FOLDS, -1)
    scores, held = [], np.empty(0, np.int64)
    for fold in range(_FOLDS):
        out = np.flatnonzero(folds == fold)[:_CHECKED_ROWS]
        if len(out) and len(held) < _CHECKED_ROWS:
            some, held = sample.take(out), np.append(held, out)
            # Neither the counts nor the guesses may have seen the rows that are scored.
            with subtracted(model, some.counted(model.tally.plan)) as fewer:
                guessing = with_guesses(fewer, rows, some.unit, 1)
                scores.append(_scores(guessing, some.rows))
    if not scores:
        warn("No class has a second label, so nothing shows whether the guessed labels help.")
        return 1
    return _scale(np.hstack(scores), sample.take(held))


def _scores(model: Model, rows: Rows | LeftOut) -> Floats:
    """Three stacked scores: all but the texts, the texts without guesses, and with them."""
    versions = model.without_guesses, model
    texts = (summed_evidence(_texts(each), each.tally, rows)[0] for each in versions)
    return np.stack([_without_text(model, rows), *texts])


def _scale(scores: Floats, held: Sample) -> float | None:
    """The scale that calibrates the evidence with guesses. None, with a warning, if they harm."""
    (_, loss), (scale, new_loss) = (_calibrated(scores[0], texts, held) for texts in scores[1:])
    if new_loss <= _HARM * loss:
        return scale
    warn(
        "The rows without labels were left out, since guessing their labels did harm: on "
        f"{len(held):,} held-out labels, the log loss rose from {loss:.3f} to {new_loss:.3f}.",
        "Train again with more labels, or with unlabelled rows that are of the same classes.",
    )
    return None


def _calibrated(rest: Floats, texts: Floats, sample: Sample) -> tuple[float, float]:
    """The best scale of the texts' evidence, and the mean log loss at that scale."""
    weights, truth = sample.scaled_weights, (sample.labels, np.arange(len(sample)))
    logs = (log_softmax((rest + scale * texts).T)[truth].clip(-100) for scale in _SCALES)
    losses = np.array([-weights @ log for log in logs])
    best = (losses + _RIDGE * np.log(_SCALES) ** 2).argmin()
    return float(_SCALES[best]), float(losses[best] / weights.sum())


def summed_evidence(families: Iterable[Family], tally: Tally, rows: Rows | LeftOut) -> Scores:
    """The sum of these families' evidence, and which rows have any."""
    size = rows.size if isinstance(rows, Rows) else rows.rows.size
    log, known = np.zeros((size, len(tally.classes))), np.zeros(size, bool)
    for evidence in (family.estimate(tally) for family in families):
        if isinstance(rows, Rows):
            more, had = evidence.score(rows)
        else:
            more, had = evidence.leave_one_out(rows)
        log, known = log + more, known | had
    return log, known


def _without_text(model: Model, rows: Rows | LeftOut) -> Floats:
    """The log prior and offsets, and the evidence that guesses do not change."""
    others = (family for family in model.tuning.estimators if not _reads_text(family))
    return model.log_prior + model.offsets + summed_evidence(others, model.tally, rows)[0]
