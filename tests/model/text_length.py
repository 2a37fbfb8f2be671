"""A toy family, which the product does not ship: short and long texts may differ in class."""

import numpy as np

from naively.base.types import Record
from naively.model.counts import Counts
from naively.model.evidence import Evidence, Family, Part
from naively.model.tally import ColumnFeature
from naively.training.recipe import Recipe

LONGEST = 20


class Length(ColumnFeature, tag="length"):
    """Counts the rows of each class by the number of characters in a cell."""

    kinds = ("text", "category")
    tally_type = Counts

    def keys(self, rows):
        lengths = [len(rows.cell(self.column, row)) for row in range(rows.size)]
        return np.minimum(lengths, LONGEST).astype(np.int32) - 1  # -1 skips an empty cell.

    def count(self, tally, data):
        tally.count(self.keys(data.rows), data.labels, data.weights)


class ByLength(Family, Record, tag="by_length"):
    """P(length | class), with add-one smoothing."""

    feature: Length

    def estimate(self, tally):
        return LengthEvidence(self.feature, tally[self.feature])


class LengthRecipe(Recipe):
    def plan(self, planning):
        return tuple(map(Length, planning.sample.rows.schema.names("text")))

    def defaults(self, model):
        return [ByLength(feature) for feature in Length.among(model.tally.plan)]


class LengthEvidence(Evidence):
    def __init__(self, feature, counts):
        self.feature, self.counts = feature, counts

    def score(self, rows, own=0):
        keys = self.feature.keys(rows)
        known = keys >= 0
        own = own * known[:, None]
        log = np.log((self.counts.dense(keys) - own + 1) / (self.counts.totals() - own + LONGEST))
        return log * known[:, None], known

    def leave_one_out(self, left_out):
        return self.score(left_out.rows, left_out.own)

    def parts(self, row):
        (log,), (known,) = self.score(row)
        return [Part(self.feature.name, self.feature.cell(row, 0), log if known else None)]
