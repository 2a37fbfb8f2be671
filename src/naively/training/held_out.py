"""Measuring a model on its sample: held-out scores, the familiarity scale, accuracy over time."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from naively import _kernel
from naively.base.errors import Either, Message, shown, warn
from naively.base.statistics import Curve, log_odds
from naively.base.types import Floats, Ids, Mask, Offsets, Sparse, sums_by
from naively.model import Model, Posterior, history
from naively.model.familiarity import RULED_OUT, Novelty, novelties, signal_name, totals
from naively.model.history import LeaveOneOutScores, NeighbourScores, Reference, Signal
from naively.model.numbers import Numbers
from naively.schema.coding import Coded
from naively.training.sample import Sample

_ROWS, _IMPORTANCE_ROWS = 4000, 200
# The points of the scale are denser at its unfamiliar end, where thresholds are set.
_SHARES = np.linspace(1, 0, 101) ** 2
# The share of held-out rows that are plainly unfamiliar, and that are unusual in one column.
_UNFAMILIAR, _UNUSUAL = 0.005, 0.05
# A novelty above this is that of a value never seen.
_UNSEEN = 1 - 1e-9

UNMEASURED = LeaveOneOutScores(rows=0, accuracy=0, baseline=0, log_loss=0, curve=())
_CURVE_POINTS = 200
# The points in the curve of one class, and in those of all classes together.
_CLASS_POINTS, _ALL_CLASS_POINTS = 250, 6000
# If this share of the rows are alone in their class, the rows are too few to measure the model.
_MAX_ALONE = 0.5
_QUANTILES, _COLUMNS_WITH_QUANTILES = np.linspace(0.02, 0.98, 25), 1000
_LOG_LEAST = np.log(1e-15)

_MIN_ORDERED_ROWS, _MIN_STEPS, _NEARLY_ALL = 50, 30, 0.98
# Time matters if successive labels agree with this Cohen's kappa, and this z-score above chance.
_MIN_KAPPA, _MIN_Z = 0.05, 4
# From this kappa, labels come in runs. A steady trend from one class to another gives only 1/3.
_RUNS = 0.4
# The rows after each of these quantiles are scored by the counts of those before it.
_CUTS, _LATER_ROWS, _MIN_DROP = (0.6, 0.75), 1000, 0.03
# A month, week or quarter after its year, as in 2024-05, 2024-W19 or 2024Q2, but not 2024.5.
_PERIOD = re.compile(r"(1[89]\d\d|20\d\d)(?:[-/ ]?[WQM]?|\.(?=\d\d))(\d\d?)")


def measure_reference(model: Model, sample: Sample, posterior: Posterior) -> Reference | None:
    """The reference, given the sample's leave-one-out posterior. None if every cell is empty."""
    part = sample.first(_ROWS)
    size, weights = len(part), part.weights / sample.unit
    head = posterior._replace(log=posterior.log[:size])
    own = sample.left_out.own[:size]
    found = list(novelties(model, part.rows, head, sample.unit, own))
    draws = part.effective_size()
    shares = sample.weights / sample.weights.sum()
    classes = len(model.classes)
    bias = sums_by(posterior.winners, shares, classes) - sums_by(sample.labels, shares, classes)
    runs = () if model.tuning.fitted else _times(model, sample, _RUNS)
    draft = Reference(
        unit=sample.unit,
        rows=draws,
        signals={signal_name(each[0]): _signal(model, each, weights, draws) for each in found},
        scale=((0, 1),),
        cutoff=0,
        importance=_importance(model, sample.first(_IMPORTANCE_ROWS)),
        bias=dict(zip(model.classes.texts, bias.tolist(), strict=True)),
        ends={c: float(np.nanmax(times)) for c, times, _ in runs if Numbers(c) in model.tally.plan},
    )
    total, relevant = totals(found, draft, size)
    if not (filled := np.isfinite(total)).any():
        return None
    points, reached = _survival(relevant[filled], weights[filled])
    cutoff = float(np.interp(-_UNFAMILIAR, -reached, points))
    points, reached = _survival(total[filled], weights[filled])
    # Both ends of each jump are kept, so that interpolating does not spread a tie.
    after = np.searchsorted(-reached, -_SHARES)
    kept = np.unique(np.append(after, (after - 1).clip(0)))
    scale = tuple(zip(points[kept].tolist(), reached[kept].tolist(), strict=True))
    return draft.replace(scale=scale, cutoff=cutoff)


def _survival(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Ascending values, and the share of the weight at or above each. It ends at a share of 0."""
    points, places = np.unique(values.round(9), return_inverse=True)
    reached = np.cumsum(sums_by(places, weights)[::-1])[::-1]
    # Past the largest value the share falls to 0 gradually, so a row just beyond it is like a tie.
    return np.append(points, points[-1] + 1), np.append(reached / reached[0], 0)


def _signal(model: Model, novelty: Novelty, weights: Floats, draws: float) -> Signal:
    feature, scores = novelty
    if not (filled := ~np.isnan(scores)).any():
        return Signal(0, draws**-0.5, 1, _UNSEEN, 0)
    scores, shares = scores[filled], weights[filled] / weights[filled].sum()
    median, high = np.quantile(scores, [0.5, 1 - _UNUSUAL], weights=shares, method="inverted_cdf")
    # Add the variance of one row of novelty 1, or a column with no new value would have none.
    deviation = float(np.sqrt(shares @ np.square(scores - shares @ scores) + 1 / draws))
    # Only a tally that keeps each value can say for certain that one is new.
    values = feature and feature.distribution(model.tally[feature])
    limit = _UNSEEN if values and not values.moments else float(high)
    empty, unusual = weights[~filled].sum() / weights.sum(), shares[scores > limit].sum()
    return Signal(float(median), deviation, min(float(empty), 1), limit, min(float(unusual), 1))


def _importance(model: Model, sample: Sample) -> dict[str, float]:
    """Each column's share of the leave-one-out evidence, by its standard deviation over rows."""
    sizes, shares = dict.fromkeys(model.schema.used, 0.0), sample.weights / sample.weights.sum()

    def spread(log: Floats) -> float:
        log = (log - log.max(axis=1, keepdims=True, initial=-1e300)).clip(RULED_OUT)
        log -= (log @ model.prior)[:, None]
        return float(np.sqrt(shares @ np.square(log - shares @ log) @ model.prior))

    for feature, evidence in model.by_feature:
        size = spread(evidence.leave_one_out(sample.left_out)[0])
        # Evidence from several columns is split as it is in an explanation.
        split = evidence.by_column(sample.rows) if len(feature.columns) > 1 else None
        parts = [(c, spread(log)) for c, log in split or ()] or [(c, 1) for c in feature.columns]
        whole = sum(part for _, part in parts) or 1
        for column, part in parts:
            sizes[column] += size * part / whole
    total = sum(sizes.values()) or 1
    return {column: size / total for column, size in sizes.items()}


def counting_only(model: Model, sample: Sample) -> Model:
    """The model with the counts of these rows alone, and with all its classes."""
    tally = sample.counted(model.tally.plan, model.target)
    tally.admit(model.classes)
    tally.prune(model.options.max_terms)
    return model.replace(tally=tally, scores=None)


def leave_one_out(model: Model, sample: Sample) -> Posterior:
    return model.posterior_leave_one_out(sample.left_out_of(model.classes))


def marks_of(model: Model, sample: Sample) -> Floats:
    """The `Target.marks` of the sample's rows, each left out."""
    return model.target.marks(model, sample.label_sets, leave_one_out(model, sample))


def summarise(
    posterior: Posterior, sample: Sample, class_weights: Floats, groups: Offsets | None = None
) -> LeaveOneOutScores:
    """The summary of a sample's held-out posterior. It holds no row."""
    if np.average(sample.is_whole_class(class_weights), weights=sample.weights) >= _MAX_ALONE:
        return UNMEASURED
    weights, right = sample.scaled_weights, posterior.winners == sample.labels
    accuracy = min(float(np.average(right, weights=sample.weights)), 1)
    design_effect = 1.0
    if groups is not None and (errors := weights * (right - accuracy)).any():
        # The design effect: the variance of the accuracy, divided by that for independent rows.
        design_effect = max(np.square(sums_by(groups, errors)).sum() / (errors @ errors), 1)

    answerable = posterior.known & ~posterior.impossible
    curve = Curve.of(posterior.margins()[answerable], right[answerable], weights[answerable])
    return LeaveOneOutScores(
        rows=round(float(weights.sum()), 6),
        accuracy=accuracy,
        baseline=min(float(np.bincount(sample.labels, weights).max() / weights.sum()), 1),
        log_loss=float(np.average(log_losses(posterior, sample.labels), weights=weights)),
        curve=curve.points(_CURVE_POINTS),
        independence=_independence(sample, design_effect),
        by_class=dict(_rankings(posterior, sample, design_effect)),
    )


def log_losses(posterior: Posterior, truth: Ids) -> Floats:
    """-log P(true class), with P at least 1e-15. A number past the classes has P = 0."""
    known = truth < posterior.log.shape[1]
    log = np.where(known, posterior.log[np.arange(len(truth)), truth * known], -np.inf)
    losses: Floats = np.abs(log.clip(_LOG_LEAST, 0))
    return losses


def quantiles(model: Model, sample: Sample) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Observed quantiles of each column that keeps only moments, which say nothing of its range."""
    for feature in Numbers.among(model.tally.plan)[:_COLUMNS_WITH_QUANTILES]:
        x = sample.rows.numbers(feature.column)
        if (filled := ~np.isnan(x)).any():
            weights = sample.weights[filled]
            found = np.quantile(x[filled], _QUANTILES, method="inverted_cdf", weights=weights)
            yield feature.column, tuple(found.tolist())


def _rankings(
    posterior: Posterior, sample: Sample, design_effect: float
) -> Iterator[tuple[str, history.ClassRanking]]:
    """The canonical text and the ranking of each class that has some of the rows, but not all."""
    classes = posterior.log.shape[1]
    if classes > history.MAX_RANKED_CLASSES:
        return
    points = min(_CLASS_POINTS, _ALL_CLASS_POINTS // classes)
    overall = _independence(sample, design_effect)
    for number, scores in enumerate(log_odds(posterior.log).T):
        positive = sample.labels == number
        curve = Curve.of(scores, positive, sample.scaled_weights)
        if (auc := curve.auc()) is not None:
            ranking = history.ClassRanking(
                curve=curve.thinned(points).points(),
                auc=auc,
                average_precision=curve.average_precision(),
                independence=min(_independence(sample, design_effect, positive), overall),
            )
            yield sample.classes.texts[number], ranking


def _independence(sample: Sample, design_effect: float, rows: Mask | slice = slice(None)) -> float:
    """The effective sample size of these rows, as a share of them."""
    effective = sample.effective_size(rows) / design_effect
    return min(float(effective / sample.scaled_weights[rows].sum()), 1)


def neighbour_scores(
    model: Model, sample: Sample, marks: Floats, retrained: Callable[[Sample], Model]
) -> NeighbourScores | None:
    """The accuracy on later rows, with a warning, if it is clearly below that by leave-one-out.

    Leave-one-out scores each row between its neighbours in time, and a later row has none.
    """
    if not (found := list(_times(model, sample, _MIN_KAPPA))):
        return None
    name, times, kappa = max(found, key=lambda each: each[2])
    masks = [times > cut for cut in np.nanquantile(times, _CUTS)]
    figures = [_forward_validation(retrained, sample, m, marks) for m in masks if m.any()]
    if not figures:
        return None
    later, usual = float(np.clip(np.mean(figures), 0, 1)), sample.micro_f1(marks)
    error = np.sqrt(later * (1 - later) / min(sample.effective_size(masks[0]), _LATER_ROWS))
    if usual - later < _MIN_DROP + 2 * error:
        return None
    fix = "To measure that, run {} with {time}. To leave the column out, pass {columns}."
    evaluate = Either("naively.evaluate", "naively evaluate")
    warn(
        f"The labels change with column {shown(name)}, so the {model.target.figure} on later rows "
        f"will be only about {later:.0%}.",
        Message(fix, evaluate, time=name, columns={name: "ignore"}),
    )
    return NeighbourScores((name,), later, kappa >= _RUNS)


def _forward_validation(
    retrained: Callable[[Sample], Model], sample: Sample, later: Mask, marks: Floats
) -> float:
    """The `later` rows' accuracy by a model of the others, corrected for its fewer rows."""
    before, after = (sample.take(np.flatnonzero(rows)) for rows in (~later, later))
    earlier = retrained(before)
    before, after = before.first(_LATER_ROWS), after.first(_LATER_ROWS).replace(is_counted=False)
    own, new = (rows.micro_f1(marks_of(earlier, rows)) for rows in (before, after))
    return new + max(before.micro_f1(marks[:, ~later][:, : len(before)]) - own, 0)


def _times(model: Model, sample: Sample, least: float) -> Iterator[tuple[str, Floats, float]]:
    """The dates, periods and counters that the model reads, and that have at `least` this kappa.

    Each comes with numbers that order it, and with its kappa.
    """
    read = {column for family in model.tuning.estimators for column in family.feature.columns}
    rows = sample.rows
    assert rows.batch.row_numbers is not None, "rows that were taken remember their numbers"
    order = np.argsort(rows.batch.row_numbers)
    weights, labels = sample.weights[order], sample.label_sets.sets
    for name in sorted(read.intersection(model.schema.by_name)):
        kind = model.schema.by_name[name].kind
        times = periods_of(rows.categories(name)) if kind == "category" else None
        if kind == "date" or (kind == "number" and _is_counter(rows.numbers(name)[order], weights)):
            times = rows.numbers(name)
        if times is not None and (kappa := _neighbour_kappa(times, labels)) >= least:
            yield name, times, kappa


def periods_of(cells: Coded) -> Floats | None:
    """A number that orders each cell in time, if all name a month, a week or a quarter."""
    names = [_PERIOD.fullmatch(text) for text in cells.values]
    if not all(names):
        return None
    return np.array([*(100 * int(n[1]) + int(n[2]) for n in names if n), np.nan])[cells.codes]


def _is_counter(values: Floats, weights: Floats) -> bool:
    """Whole numbers that occur more evenly than by chance, or numbers that order the rows."""
    filled = values[~np.isnan(values)]
    if len(distinct := np.unique(filled)) < _MIN_STEPS:
        return False
    if (distinct == np.floor(distinct)).all():
        counts = sums_by(_kernel.find_bins(distinct, values) + 1, weights)[2:]
        if counts.var() < counts.mean() * weights.min() / 2:
            return True
    steps = np.diff(filled)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _NEARLY_ALL)


def _neighbour_kappa(times: Floats, labels: Sparse) -> float:
    """Cohen's kappa between the labels of successive rows, or 0 if it could be chance."""
    labels = labels[np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]]
    rows, total = len(labels), len(labels.indices)
    if min(rows, total) < _MIN_ORDERED_ROWS:
        return 0
    # The share of all the rows' labels that the next row has too, and that a random row would.
    cells = labels.row_of_entries() * labels.width + labels.indices
    chance = np.square(np.bincount(labels.indices)).sum() / (rows * total)
    excess = np.isin(cells + labels.width, cells).mean() - chance
    is_clear = excess > _MIN_Z * np.sqrt(chance * (1 - chance) / total)
    return float(excess / (1 - chance)) if is_clear else 0
