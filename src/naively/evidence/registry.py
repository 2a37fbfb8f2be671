"""Every feature and family that a model may hold."""

from __future__ import annotations

from typing import Any

import msgspec

from naively.evidence.bernoulli import Bernoulli
from naively.evidence.binned_lift import BinnedLift, ExactValueLift
from naively.evidence.by_label import ByLabel
from naively.evidence.categorical import Categorical
from naively.evidence.category_lift import CategoryLift
from naively.evidence.cross_lift import CrossLift
from naively.evidence.gaussian import Gaussian
from naively.evidence.label_curves import LabelCurves
from naively.evidence.multinomial import Multinomial
from naively.evidence.multivariate import MultivariateNormal
from naively.evidence.one_vs_rest import OneVsRest
from naively.evidence.protocol import Family
from naively.evidence.term_curves import TermCurves
from naively.evidence.weighted import Weighted
from naively.options import Options
from naively.schema import Schema
from naively.tally.bags import Bag, Documents, Words
from naively.tally.categories import Categories
from naively.tally.crosses import FeatureCross
from naively.tally.embeddings import Embedding
from naively.tally.histogram import Values
from naively.tally.moments import Numbers
from naively.tally.vectors import NumberColumns, VectorColumn

REGISTRY: list[type[Any]] = [
    *(Bag, Categories, Documents, FeatureCross, Numbers, Values, Words),
    *(Bernoulli, Categorical, Gaussian, Multinomial),
    *(BinnedLift, CategoryLift, CrossLift, ExactValueLift, TermCurves, Weighted),
    *(Embedding, NumberColumns, VectorColumn, MultivariateNormal),
]
# The families that read each label against the class of every row. They offer nothing.
MULTILABEL: list[type[Any]] = [ByLabel, LabelCurves, OneVsRest]


def offers(schema: Schema, options: Options) -> list[Family]:
    """Every family's `offer`, in the order of the columns, with counts columns last."""
    families = (entry for entry in REGISTRY if issubclass(entry, Family))
    offered = [source for family in families for source in family.offer(schema, options)]
    places = {c.name: place for place, c in enumerate(schema.columns) if c.kind != "counts"}
    return sorted(offered, key=lambda source: places.get(source.feature.columns[0], len(places)))


def decode(base: type, value: Any) -> Any:
    """The msgspec hook that builds a feature or a family from its tagged JSON."""
    tag = value.get("type") if isinstance(value, dict) else None
    for entry in (*REGISTRY, *MULTILABEL):
        if entry.__struct_config__.tag == tag:
            return msgspec.convert(value, entry, dec_hook=decode, str_keys=True)
    raise ValueError(f"there is no feature or family called {tag!r}")
