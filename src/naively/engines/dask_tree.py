"""A map-reduce as a Dask graph: one task for each shard, then a tree of merges.

Dask keeps a task's result and hands the same object to a retry, but a merge mutates its arguments.
So results are passed pickled, and each merge unpickles its own copies.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from dask.delayed import delayed

from naively.training.data import Folded

_FAN_IN = 8


def fold_tree(
    job: Callable[..., Folded],
    merge: Callable[[Folded, Folded], Folded],
    shards: Sequence[tuple[Any, ...]],
    client: Any = None,
) -> Folded:
    """Merge `job(*shard)` over the shards, in order. Without a client, Dask picks its scheduler."""
    leaf = delayed(partial(_pickled, job))
    branch = delayed(partial(_merged, merge))
    level = [leaf(*shard) for shard in shards]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [branch(*group) if len(group) > 1 else group[0] for group in groups]
    result: Folded = pickle.loads(level[0].compute(scheduler=client))
    return result


def _pickled(job: Callable[..., object], *shard: object) -> bytes:
    return pickle.dumps(job(*shard), pickle.HIGHEST_PROTOCOL)


def _merged(merge: Callable[[Any, Any], object], *packed: bytes) -> bytes:
    return pickle.dumps(reduce(merge, map(pickle.loads, packed)), pickle.HIGHEST_PROTOCOL)
