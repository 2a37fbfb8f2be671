"""Linear algebra on one thread, since its sums round differently on several."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
from threadpoolctl import ThreadpoolController

# The limit is on the whole process, and only the thread that set it can lift it. So fits on
# several threads take turns to tune.
_TURN = threading.RLock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _TURN, _controller().limit(limits=1, user_api="blas"):
        yield
