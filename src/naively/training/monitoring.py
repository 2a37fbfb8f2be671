"""Prequential evaluation: scoring each batch before it is learned, unless it was picked by outcome.

docs/methods/learning.md has the method.
"""

from functools import partial

import numpy as np

from naively.base.statistics import Curve, log_odds
from naively.base.types import Hashes
from naively.model import Model, Tally, history as model_history
from naively.model.history import SCORED, History, Scored, label_hashes, margins_of, row_keys
from naively.training.sample import Sample

# A run with no mistake is taken for the model's own answers, fed back, if this many mistakes were
# expected in it. Twice as many are needed if the run is only the most confident part of a batch.
_MISSING_MISTAKES = 8
# A run of this many mistakes is taken for corrections if most lie in this least confident share of
# rows. Any other run of mistakes stays pending until it has `_DRIFT` rows, and is then accepted.
_MISTAKES, _UNSURE, _DRIFT = 5, 1 / 3, 30
# Earlier scores expire once unscored rows weigh this share of the model. Forgotten or repeated rows
# bias the scores far less than picked rows do, and count at this fraction of their weight.
_MAX_UNCHECKED, _UNPICKED = 0.25, 0.4
# A new class gets an offset from this many rows, by the old classes that are nearest in size.
_MIN_NEW_ROWS, _PEERS = 10, 3


def scored(model: Model, sample: Sample, counts: Tally) -> Scored:
    """The model's scores on a sample of a batch's `counts`, without the rows it already holds."""
    rows, is_new = np.zeros(len(sample), SCORED), np.ones(len(sample), bool)
    rows["label"] = label_hashes(sample.classes)[sample.labels]
    rows["key"] = row_keys(sample.labelled)
    rows["weight"] = sample.weights * sample.effective_size() / sample.weights.sum()
    if (held := model.tally.held) and held.repeated(counts.held):
        is_new = held.is_new(rows["key"])
    if not (model.held_out and model.held_out.curve):
        rows["right"] = model.target.measure(model, sample.rows)[0]
        return rows[is_new]
    posterior, each = model.posterior(sample.rows), np.arange(len(rows))
    truth = model.classes.find(sample.classes)[sample.labels]
    rows["right"] = posterior.winners == truth
    rows["answerable"] = posterior.known & ~posterior.impossible
    # The last column stands for a class that the model lacks.
    odds = np.pad(log_odds(posterior.log), ((0, 0), (0, 1)), constant_values=-np.inf)
    rows["own_odds"], odds[each, truth] = odds[each, truth], -np.inf
    rivals = odds.argmax(axis=1)
    rows["rival"] = label_hashes(model.classes)[rivals]
    rows["rival_odds"], odds[each, rivals] = odds[each, rivals], -np.inf
    rows["next_odds"] = odds.max(axis=1)
    return rows[is_new]


def observed(model: Model, history: History, batch: Scored, share: float) -> History:
    """The history with a batch's scores added, unless its rows were picked by their outcome.

    The rows will be this `share` of the model's weight.
    """
    if not len(batch) or not (model.held_out and model.held_out.curve):
        return history.accepting(batch)
    run, unit = np.frombuffer(history.pending, SCORED), share / float(batch["weight"].sum())
    is_uniform = batch["right"].all() or not batch["right"].any()
    if is_uniform and len(run) and run["right"][0] == batch["right"][0]:
        batch, run = np.concatenate([run, batch])[-model_history.MAX_SCORED :], run[:0]
    curve, history = Curve.from_points(model.held_out.curve), history.replace(pending=b"")
    if _are_own_answers(batch, curve, model.tuning.fitted) or _are_corrections(batch, curve):
        return _unchecked(history, unit * float(batch["weight"].sum()))
    history = history.accepting(run)
    if batch["right"].all() or (is_uniform and len(batch) < _DRIFT):
        return history.replace(pending=batch.tobytes())
    return _unchecked(history.accepting(batch), -share)


def after_forgetting(history: History, keys: Hashes, share: float) -> History:
    """The history without these rows' scores. They were this `share` of the model's weight."""
    parts = history.scored, np.frombuffer(history.pending, SCORED)
    # NumPy 2.0's default method overflows on 64-bit hashes.
    among = partial(np.isin, kind="sort")
    accepted, pending = (rows[~among(rows["key"], keys)].tobytes() for rows in parts)
    # Taking back rows that were scored returns the model to a state that was measured.
    unscored = among(keys, np.concatenate(parts)["key"], invert=True).mean() if len(keys) else 1
    history = history.replace(accepted=accepted, pending=pending, digests=())
    return unmeasured(history, share * float(unscored))


def unmeasured(history: History, share: float) -> History:
    """The history after this share of the model changed, unscored but not picked by outcome."""
    return _unchecked(history, _UNPICKED * share)


def _unchecked(history: History, change: float) -> History:
    if history.unchecked + change > _MAX_UNCHECKED:
        return history.without_scores(is_stale=True)
    return history.replace(unchecked=max(history.unchecked + change, 0))


def _are_own_answers(rows: Scored, held_out: Curve, is_calibrated: bool) -> bool:
    """Whether the most confident rows, down to the first mistake, are implausibly all right."""
    odds = margins_of(rows)
    sure = rows["right"] & (odds > odds[~rows["right"]].max(initial=-np.inf))
    if not sure.any():
        return False
    odds, weights = odds[sure], rows["weight"][sure]
    expected = weights.sum() * (1 - held_out.at(odds.min(keepdims=True)).precisions[0])
    if is_calibrated or odds.min() > held_out.thresholds[0]:
        # The model may have improved since then, so cap that by its own error probabilities.
        expected = min(expected, weights @ np.exp(-np.logaddexp(0, odds)))
    return bool(expected >= _MISSING_MISTAKES * (1 if sure.all() else 2))


def _are_corrections(rows: Scored, held_out: Curve) -> bool:
    """Whether all are mistakes, mostly of low confidence. Drift and new classes do not qualify."""
    if len(rows) < _MISTAKES or rows["right"].any() or np.isinf(rows["own_odds"]).all():
        return False
    surer = held_out.at(np.sort(margins_of(rows))[[len(rows) // 2]]).flagged[0]
    return bool(surer >= (1 - _UNSURE) * held_out.rows)


def with_new_offsets(model: Model, sample: Sample) -> Model:
    """The model with an offset for each class in the sample that it was not tuned on.

    Fitting one needs rows of the other classes. Without them, the class is moved halfway to the
    recall of the classes nearest to it in size, if it has less.
    """
    tuning, ranked = model.tuning, model.held_out.by_class if model.held_out else {}
    offsets = dict(tuning.new_offsets)
    sizes = dict(zip(model.classes.texts, np.log(model.tally.weights), strict=True))
    for text in sorted(set(sample.classes.texts) - {*tuning.offsets, *offsets}):
        rows = np.flatnonzero(sample.labels == sample.classes.texts.index(text))
        if len(rows) < _MIN_NEW_ROWS or not ranked.keys() & sizes:
            continue
        peers = sorted(ranked.keys() & sizes, key=lambda c: (abs(sizes[c] - sizes[text]), c))
        curves = [Curve.from_points(ranked[peer].curve) for peer in peers[:_PEERS]]
        recall = np.mean([curve.at(np.zeros(1)).caught[0] / curve.positives for curve in curves])
        own = model.classes.texts.index(text)
        labels = np.full(len(rows), own, np.int32)
        new = sample.take(rows).replace(classes=model.classes, labels=labels)
        odds = log_odds(model.posterior_leave_one_out(new.left_out).log)[:, own]
        offsets[text] = float(np.clip(-np.quantile(odds, 1 - recall) / 2, 0, 1))
    return model.with_tuning(new_offsets=offsets)
