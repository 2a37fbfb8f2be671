"""The recipe for trees: a bagged forest, grown on the residuals of the single columns."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import RandomState

from naively import _kernel
from naively.base.options import Options, threads
from naively.base.types import Bytes, Ids, Mask, Offsets, sums_by
from naively.model import Model, Plan, Tally, trees
from naively.model.bins import Values, rank_cuts
from naively.model.lift import SMOOTHING
from naively.model.trees import RANKS, Forest, ForestLift, Slots, Slotting
from naively.schema.coding import Coded
from naively.training import lift
from naively.training.crosses import Search
from naively.training.recipe import Offer, Planning, Recipe, one_predictor, reused, weighted
from naively.training.sample import Sample
from naively.training.weights import Candidate

# More rows get fewer trees: each costs them more, and their leaves have less noise to average out.
_TREES, _MANY_SAMPLED, _MANY_COUNTED = (48, 32, 16), 2**14, 2**18
_MIN_ROWS = 400
# The log likelihood that trees must gain, since they make a model larger and harder to read.
_MIN_GAIN, _MIN_GAIN_PER_ROW = 4, 0.001
_MIN_SPLIT, _MAX_DEPTH = 4, 20
# A split shrinks each child's mean by this many rows, which keeps large trees from being lopsided.
_RIDGES, _MANY_TO_SHRINK = (0.01, 6), 2**12
# The share of the columns that a split tries, and the most.
_TRIED, _MAX_TRIES = 0.6, 12
# Residuals of more classes than this are projected onto as many random directions.
_TARGETS = 3
# Quantiles between bins. With the empty cell's, the bins' ranks stay below RANKS.
_QUANTILES = np.arange(1, 252) / 252
# A string column is used if this share of its cells are empty or listed. Longer values never are.
_MIN_LISTED, _LONGEST = 0.5, 200
# A value's class share is smoothed by this many rows, and is taken from about this many.
_RANK_SMOOTHING, _RANKED_ROWS = 20, 256


class TreeRecipe(Recipe):
    """It comes before `CrossRecipe`, whose search then has less left to find."""

    searched = Forest, Slotting
    remembers = True

    def plan(self, planning: Planning) -> Plan:
        if (search := Search.of(planning)) is None or len(search.sample) < _MIN_ROWS:
            return ()
        sample = search.sample
        slottings = tuple(_slottings(search))[: trees.MAX_COLUMNS]
        if len(slottings) < 2:
            return ()
        forest = _grown(slottings, search)
        tally = sample.counted((forest,))
        candidate = _candidate(forest, tally, sample, planning.options)
        gain = max(_MIN_GAIN, _MIN_GAIN_PER_ROW * sample.scaled_weights.sum())
        place = len(search.fit.weights)
        texts = (each for each in slottings if each.column in sample.rows.schema.names("text"))
        return (forest, *texts) if search.add(candidate, gain) and search.needs(place, gain) else ()

    def size(self, model: Model) -> int:
        return len(Forest.among(model.tally.plan))

    def offer(self, model: Model, sample: Sample) -> Offer:
        forests = Forest.among(model.tally.plan)
        return Offer([_candidate(f, model.tally, sample, model.options) for f in forests])


def _candidate(forest: Forest, tally: Tally, sample: Sample, options: Options) -> Candidate:
    family = ForestLift(forest, options.smoothing_or(SMOOTHING * sample.unit))
    read = partial(one_predictor, family, tally, sample)
    evidence, known = reused(family, tally, sample, read)
    ridge = np.array([lift.ridge_of(sample, extra=False)])
    build = partial(weighted, family, 1)
    # Understated, since only the out-of-bag half of the trees vote on a row of the sample.
    return Candidate(evidence, known, np.zeros(1), ridge, build, is_understated=True)


def _slottings(search: Search) -> Iterator[Slotting]:
    """The columns to split: texts whose values repeat, and the others from the strongest down."""
    rows = search.sample.rows
    for name in (*sorted(rows.schema.names("text")), *search.columns):
        kind = rows.schema.by_name[name].kind
        if kind in ("binary", "number", "date"):
            edges = [0.5]
            if kind != "binary":
                counts = search.tally[Values(name)]
                edges = counts.edges_at(rank_cuts(counts.key_totals(), _QUANTILES)).tolist()
            gaps = bool(np.isnan(rows.numbers(name)).any())
            yield Slotting(name, tuple(edges[: len(_QUANTILES)]), gaps=gaps)
        elif values := _repeated(cells := rows.categories(name)):
            yield Slotting(name, values=values, gaps=bool(cells.codes.min() < 0))


def _repeated(cells: Coded) -> tuple[str, ...]:
    """Digests of the short values that repeat, most frequent first. None if few rows have one."""
    empty, *counts = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1).tolist()
    pairs = zip(counts, cells.values, strict=True)
    repeated = sorted((-n, text) for n, text in pairs if n > 1 and len(text) <= _LONGEST)
    listed = repeated[: trees.MAX_VALUES]
    is_enough = empty - sum(n for n, _ in listed) >= _MIN_LISTED * len(cells.codes)
    return tuple(trees.digest(text) for _, text in listed) if is_enough else ()


def _grown(slottings: tuple[Slotting, ...], search: Search) -> Forest:
    sample, random = search.sample, RandomState(0)
    slots = trees.slots_of(slottings, sample.rows)
    is_huge = sample.sizes.sum() > _MANY_COUNTED * sample.fraction
    bags = trees.bags_of(slots, _TREES[2 if is_huge else len(sample) > _MANY_SAMPLED])
    by_class = np.argsort(sample.labels, kind="stable")
    columns = zip(slottings, slots, strict=True)
    ranks = np.hstack([_ranks(*each, bags, sample.labels, by_class, random) for each in columns])

    residuals = search.targets.truth - np.exp(search.fit.log)
    if len(residuals) > _TARGETS:
        residuals = np.linalg.qr(random.normal(size=(len(residuals), _TARGETS)))[0].T @ residuals
    sums = np.zeros((len(sample), 1 + _TARGETS), np.float32)
    sums[:, 0] = sample.scaled_weights / _RIDGES[len(sample) > _MANY_TO_SHRINK]
    sums[:, 1 : 1 + len(residuals)] = (residuals * sample.scaled_weights).T

    tries = min(max(round(_TRIED * len(slottings)), 1), _MAX_TRIES)
    table = slots, trees.starts_of(slottings), ranks, bags.view(np.uint8)
    nodes = _kernel.grow(*table, sample.labels, sums, tries, _MIN_SPLIT, _MAX_DEPTH, threads())
    return Forest(slottings, len(bags), ranks.tobytes(), *nodes)


def _ranks(
    column: Slotting, slots: Slots, bags: Mask, labels: Ids, by_class: Offsets, random: RandomState
) -> Bytes:
    """The rank of each of a column's slots in each tree.

    A tree orders strings by frequency, at random, or by one class's share of them in its bag.
    """
    rows = np.bincount(slots, minlength=column.size)
    size = len(first := slots[: _RANKED_ROWS * column.size].astype(np.intp))
    in_bag = rows * size / len(slots) / 2
    ranks = np.tile(np.arange(column.size).clip(max=RANKS - 1).astype(np.uint8), (len(bags), 1))
    # The empty cell is below all others in one tree of a pair, and above them in the other.
    ranks[1::2, trees.EMPTY] = min(column.size, RANKS - 1)
    for tree, way in enumerate(random.randint(3, size=len(bags) * (len(column.values) > 2))):
        order = np.arange(column.size)
        if way == 1:
            random.shuffle(order)
        elif way == 2:
            is_chosen = labels[:size] == labels[random.randint(len(labels))]
            excess = sums_by(first, (is_chosen - is_chosen.mean()) * bags[tree, :size], len(rows))
            order = np.argsort(excess / (in_bag + _RANK_SMOOTHING), kind="stable")
        if column.size <= RANKS:
            ranks[tree, order] = np.arange(column.size)
        else:
            # So many values must share ranks, each of which then has about as many rows.
            ranks[tree, order] = (np.cumsum(rows[order]) - rows[order]) * (RANKS - 1) // len(slots)
    # Each tree imputes an unknown cell from one training row. Those rows are stratified by class.
    known, every = slots[by_class][slots[by_class] != trees.UNKNOWN], np.arange(len(bags))
    stand_ins = known[(2 * every + 1) * len(known) // (2 * len(bags))]
    ranks[:, : trees.EMPTY if column.gaps else trees.FIRST] = ranks[every, stand_ins, None]
    return ranks
