"""Sets the threads of internal calls, which the public functions set for themselves."""

from contextlib import contextmanager

from naively.base import options


@contextmanager
def on_threads(count):
    """Unlike `using_threads`, it may ask for more than the machine has cores."""
    token = options._THREADS.set(count)
    try:
        yield
    finally:
        options._THREADS.reset(token)
