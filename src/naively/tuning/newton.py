"""Newton's method for a convex loss whose unknowns have lower bounds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from naively.arrays import Floats

_MAX_STEPS, _SHORTEST_STEP = 40, 1e-6
# A fit ends when a step gains less log likelihood than this.
_MIN_GAIN = 0.02
# Exchanges of a whole block that may fail to help, before one unknown is exchanged at a time.
_PATIENCE = 3
_EXCHANGES_PER_UNKNOWN, _ROUNDING = 10, 1e-10


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]],
    derivatives: Callable[[Floats, Floats], tuple[Floats, Floats]],
    point: Floats,
    lowest: Floats,
    min_gain: float,
) -> tuple[Floats, Floats]:
    """The point ≥ `lowest` with the least loss, and the scores there.

    `loss` gives its value and the scores behind it. `derivatives` takes a point and its scores,
    and gives the gradient and a positive definite Hessian.
    """
    least, scores = loss(point)
    for _ in range(_MAX_STEPS if len(point) else 0):
        step, length = bounded_step(*derivatives(point, scores), point - lowest), 1.0
        while (trial := loss(point + length * step))[0] > least and length > _SHORTEST_STEP:
            length /= 3
        if (gain := least - trial[0]) > 0:
            point, (least, scores) = point + length * step, trial
        if gain < max(_MIN_GAIN, min_gain) * length:
            break
    return np.maximum(point, lowest), scores


def bounded_step(gradient: Floats, hessian: Floats, room: Floats) -> Floats:
    """The step to the minimum of a quadratic, in which no unknown falls by more than its `room`.

    This is block principal pivoting. SciPy's `nnls` gives the same answer, but importing it takes
    longer than training on a small table does.
    """
    at_bound = (room <= _ROUNDING) & (gradient > 0)
    fewest, patience = len(room) + 1, _PATIENCE
    for _ in range(_EXCHANGES_PER_UNKNOWN * (len(room) + 1)):
        step, free = np.where(at_bound, -room, 0), np.flatnonzero(~at_bound)
        aim = -(gradient + hessian @ step)[free]
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], aim)
        slack = np.where(at_bound, (gradient + hessian @ step) / hessian.diagonal(), step + room)
        if not len(wrong := np.flatnonzero(slack < -_ROUNDING)):
            break
        patience = _PATIENCE if len(wrong) < fewest else patience - 1
        fewest = min(fewest, len(wrong))
        at_bound[wrong if patience >= 0 else wrong[-1]] ^= True
    return np.maximum(step, -room)
