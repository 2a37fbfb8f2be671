"""The recipe for categories, numbers and dates, whose evidence is their smoothed log lift."""

import heapq
import math
import zlib
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from naively.base.types import Floats, combined, sums_by
from naively.model import Categories, Model, Plan, Tally
from naively.model.bins import BinnedLift, ExactValueLift, Values
from naively.model.categories import CategoryLift
from naively.model.crosses import CrossLift, FeatureCross
from naively.model.lift import SMOOTHING, CellFamily
from naively.model.multilabel import ByLabel
from naively.training.recipe import Offer, PairCandidate, Planning, Recipe, by_label, reused
from naively.training.sample import Sample
from naively.training.weights import Candidate, FitTargets, log_softmax, z_score

# Most exact values are rare, and so need more than the usual smoothing.
_EXACT_SMOOTHING = 1.5
# The z-score by which exact values must improve on their column's smoothed bins.
_MIN_EXACT_Z = 2
_RIDGE, _TINY_TABLE = 3, 100
# Crosses and exact values are many and mostly useless, so they are regularised harder, towards 0.
_EXTRA_RIDGE = 2
# In a table with more columns than this, only those that stand out have weights of their own.
_MAX_UNPOOLED = 100
_MIN_WEIGHT = 1e-6
# Among fewer rows, a column can look like a constant, an identifier or a copy by chance.
_ROWS_TO_DROP = 20
_IDENTIFIER_REPEATS = 0.02


class LiftRecipe(Recipe):
    """It also weighs the feature crosses that `CrossRecipe` finds, since they are lifts too."""

    def plan(self, planning: Planning) -> Plan:
        """A feature for each column, and for any words among its numbers, in order of name."""
        columns = sorted(planning.sample.rows.schema.columns, key=lambda column: column.name)
        words = [Categories(column.name) for column in columns if column.words]
        cells = [
            Values(c.name) if c.kind in Values.kinds else Categories(c.name, c.kind == "binary")
            for c in columns
            if c.kind in ("number", "date", "category", "binary")
        ]
        return (*words, *cells)

    def defaults(self, model: Model, unit: float = 1) -> list[CellFamily]:
        """One family a column. Columns are correlated, so each of d starts at weight 1/√d."""
        categories, numbers = Categories.among(model.tally.plan), Values.among(model.tally.plan)
        smoothing = model.options.smoothing_or(SMOOTHING * unit)
        weight = 1 / math.sqrt(len(categories) + len(numbers) or 1)
        families: list[CellFamily] = [CategoryLift(f, smoothing, (weight,)) for f in categories]
        families += [BinnedLift(f, smoothing, (weight / 3,) * 3) for f in numbers]
        return sorted(families, key=lambda family: family.feature.name)

    def size(self, model: Model) -> int:
        plan = model.tally.plan
        sizes = [4] * len(Values.among(plan)) + [1] * len(Categories.among(plan))
        return sum(sizes[: _MAX_UNPOOLED + 2]) + 2 * len(FeatureCross.among(plan))

    def offer(self, model: Model, sample: Sample) -> Offer:
        tally, targets = model.tally, sample.targets(model.tally)
        compute = partial(_offer_columns, self.defaults(model, sample.unit), model, sample)
        columns, ridge = reused(LiftRecipe, tally, sample, compute), ridge_of(sample, extra=True)
        smoothing = model.options.smoothing_or(SMOOTHING * sample.unit)
        families = (CrossLift(feature, smoothing) for feature in FeatureCross.among(tally.plan))
        crosses = (_Block(each, tally, sample, targets).candidate(0, ridge) for each in families)
        return columns.replace(candidates=[*columns.candidates, *crosses])

    def multilabel_offer(self, model: Model, unit: float) -> list[PairCandidate]:
        return [by_label(ByLabel(family, 1), model.tally) for family in self.defaults(model, unit)]


def ridge_of(sample: Sample, *, extra: bool) -> float:
    """The L2 penalty. It is stronger in a tiny table, where leave-one-out is unreliable."""
    ridge = _RIDGE + _TINY_TABLE / float(sample.scaled_weights.sum())
    return ridge * _EXTRA_RIDGE if extra else ridge


class _Block:
    """The leave-one-out evidence of a family, and of any others that are pooled with it."""

    def __init__(self, family: CellFamily, tally: Tally, sample: Sample, rows: FitTargets) -> None:
        reading, numbers, self.examples = family.read_left_out(tally, sample.left_out)
        self.feature = family.feature
        # Each pooled family, and then the copies of its column, among which it splits the weights.
        self.groups = [[family]]
        # The first family's evidence and targets, with the rows that are alike merged.
        self.distinct = np.array(reading.logs, np.float32)
        weights = sums_by(numbers, rows.sample_weights)
        self.targets = FitTargets(rows.labels[self.examples], weights, rows.log_prior)
        self.evidence, self.known = self.distinct.take(numbers, axis=2), reading.known.take(numbers)

    def add(self, other: "_Block") -> None:
        self.groups += other.groups
        self.evidence += other.evidence
        self.known |= other.known

    def accuracy(self) -> float:
        """The accuracy of its column alone. No evidence, as in an empty cell, is a value too."""
        labels, weights = self.targets.labels, self.targets.sample_weights
        known, classes = self.distinct.any(axis=(0, 1)).astype(int), self.distinct.shape[1]
        rows = sums_by(known * classes + labels, weights, 2 * classes).reshape(2, -1)
        winners = (self.distinct + np.log(rows.T.clip(1e-30))[:, known]).argmax(axis=1)
        return float(((winners == labels) @ weights).max() / (weights.sum() or 1))

    def candidate(self, default: float, ridge: float) -> Candidate:
        """Its predictors, which split the `default` weight."""
        ones = np.ones(len(self.evidence))
        penalty = default / len(ones) * ones, ridge * ones
        return Candidate(self.evidence, self.known, *penalty, self._weighted, default > 0)

    def _weighted(self, weights: Floats) -> Iterator[CellFamily]:
        for same in self.groups if weights.max() >= _MIN_WEIGHT else ():
            share = tuple((weights / len(same)).tolist())
            yield from (each.replace(weights=share) for each in same)


def _offer_columns(singles: list[CellFamily], model: Model, sample: Sample) -> Offer:
    result, tally, targets = Offer(), model.tally, sample.targets(model.tally)
    blocks = (_Block(single, tally, sample, targets) for single in singles)
    unpooled, pools = _strongest(_informative(blocks, tally, sample, result), len(singles))
    weighed = [*(block for _, block in unpooled), *pools]
    weight = 1 / math.sqrt(sum(len(block.groups) for block in weighed) or 1)
    result.candidates.extend(b.candidate(weight, ridge_of(sample, extra=False)) for b in weighed)

    smoothing = model.options.smoothing_or(_EXACT_SMOOTHING * sample.unit)
    for strength, block in unpooled:
        result.strengths[block.feature.name] = strength
        result.accuracies[block.feature.name] = block.accuracy()
        if isinstance(block.feature, Values):
            exact = _Block(ExactValueLift(block.feature, smoothing), tally, sample, targets)
            by_bins = block.evidence[0].take(exact.examples, axis=1) + targets.log_prior[:, None]
            p = np.exp(log_softmax(by_bins))
            if z_score(exact.distinct[0], p, exact.targets) >= _MIN_EXACT_Z:
                result.candidates.append(exact.candidate(0, ridge_of(sample, extra=True)))
    return result


def _informative(
    blocks: Iterable[_Block], tally: Tally, sample: Sample, result: Offer
) -> Iterator[_Block]:
    """All but constants, identifiers and copies, which are noted as dropped.

    If the rows are too few to drop a column, a copy shares the weight of the column it repeats.
    """
    may_drop = len(sample.rows.schema.used) > 1 and sample.scaled_weights.sum() >= _ROWS_TO_DROP
    groups: dict[tuple[int, int], list[CellFamily]] = {}
    for block in blocks:
        (own,), name = block.groups, block.feature.name
        key = zlib.crc32(block.evidence[0].data), 0 if may_drop else len(block.evidence)
        same = groups.setdefault(key, own)
        if may_drop and np.count_nonzero(tally[block.feature].key_totals()) <= 1:
            result.dropped[name] = "its value never varies"
            # Its missingness may still be informative, which a cross can find.
            result.strengths[name] = 0
        elif may_drop and _is_identifier(block, sample):
            result.dropped[name] = "an identifier: its values hardly ever repeat"
        elif same is own or not _same_partition(same[0], own[0], tally, sample):
            yield block
        elif may_drop:
            result.dropped[name] = f"it says the same as {same[0].feature.name!r}"
            result.accuracies[name] = block.accuracy()
        else:
            same += own


def _same_partition(one: CellFamily, other: CellFamily, tally: Tally, sample: Sample) -> bool:
    """Whether the two columns partition the rows identically."""
    ours, theirs = (each.locate(tally, sample.rows)[0] for each in (one, other))
    return len({len(combined(codes)[1]) for codes in ([ours], [theirs], [ours, theirs])}) == 1


def _is_identifier(block: _Block, sample: Sample) -> bool:
    """Whether many cells are filled, and hardly any has a value that another row has too."""
    if sample.rows.schema.by_name[block.feature.name].kind != "category":
        return False
    filled = np.count_nonzero(sample.rows.categories(block.feature.name).codes >= 0)
    return bool(filled >= _ROWS_TO_DROP and block.known.sum() < _IDENTIFIER_REPEATS * filled)


def _strongest(
    blocks: Iterable[_Block], count: int
) -> tuple[list[tuple[float, _Block]], list[_Block]]:
    """The columns that get their own weights, with their z-scores; and pooled sums of the rest."""
    # Among this many columns of noise, the strongest would reach about this z-score by chance.
    chance = math.sqrt(2 * math.log(count)) if count > _MAX_UNPOOLED else -math.inf
    unpooled: list[tuple[float, int, _Block]] = []
    pools: dict[int, _Block] = {}
    for position, block in enumerate(blocks):
        prior = np.exp(block.targets.log_prior)[:, None]
        strength = z_score(block.distinct.mean(axis=0), prior, block.targets)
        heapq.heappush(unpooled, (strength, position, block))
        if len(unpooled) > _MAX_UNPOOLED or unpooled[0][0] < chance:
            weakest = heapq.heappop(unpooled)[2]
            if (pool := pools.setdefault(len(weakest.evidence), weakest)) is not weakest:
                pool.add(weakest)
    unpooled.sort(key=lambda entry: entry[1])
    return [(strength, block) for strength, _, block in unpooled], list(pools.values())
