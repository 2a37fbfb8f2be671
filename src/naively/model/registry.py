"""Every feature and family that a model may hold."""

from __future__ import annotations

from typing import Any

import msgspec

from naively.base.options import Options
from naively.model.bins import BinnedLift, ExactValueLift, Values
from naively.model.categories import Categorical, Categories, CategoryLift
from naively.model.crosses import CrossLift, FeatureCross
from naively.model.evidence import Family, Weighted
from naively.model.multilabel import ByLabel, MultilabelCurves, OneVsRest
from naively.model.numbers import Gaussian, Numbers
from naively.model.term_curves import TermCurves
from naively.model.trees import Forest, ForestLift, Slotting
from naively.model.vectors import Embedding, MultivariateNormal, NumberColumns, VectorColumn
from naively.model.words import Bag, Bernoulli, Documents, Multinomial, Words
from naively.schema import Schema

REGISTRY: list[type[Any]] = [
    *(Bag, Categories, Documents, FeatureCross, Numbers, Values, Words),
    *(Bernoulli, Categorical, Gaussian, Multinomial),
    *(BinnedLift, CategoryLift, CrossLift, ExactValueLift, TermCurves, Weighted),
    *(Embedding, NumberColumns, VectorColumn, MultivariateNormal),
    *(Forest, ForestLift, Slotting),
    *(ByLabel, MultilabelCurves, OneVsRest),
]


def offers(schema: Schema, options: Options) -> list[Family]:
    """Every family's `offer`, in the order of the columns, with counts columns last."""
    families = (entry for entry in REGISTRY if issubclass(entry, Family))
    offered = [each for family in families for each in family.offer(schema, options)]
    places = {c.name: place for place, c in enumerate(schema.columns) if c.kind != "counts"}
    return sorted(offered, key=lambda each: places.get(each.feature.columns[0], len(places)))


def decode(base: type, value: Any) -> Any:
    """The msgspec hook that builds a feature or a family from its tagged JSON."""
    tag = value.get("type") if isinstance(value, dict) else None
    for entry in REGISTRY:
        if entry.__struct_config__.tag == tag:
            return msgspec.convert(value, entry, dec_hook=decode, str_keys=True)
    raise ValueError(f"there is no feature or family called {tag!r}")
