"""Every family of evidence that a model file may name."""

from __future__ import annotations

from typing import TypeAlias

from naively.evidence.bernoulli import Bernoulli
from naively.evidence.binned import Binned, Spikes
from naively.evidence.categorical import Categorical
from naively.evidence.curves import Curves
from naively.evidence.gaussian import Gaussian
from naively.evidence.joint import Joint
from naively.evidence.levels import Levels
from naively.evidence.multinomial import Multinomial
from naively.evidence.weighted import Weighted

AnyEstimator: TypeAlias = (
    Multinomial
    | Bernoulli
    | Categorical
    | Gaussian
    | Curves
    | Weighted
    | Levels
    | Binned
    | Spikes
    | Joint
)
