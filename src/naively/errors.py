"""What a user is told when their input is wrong, or deserves a second look."""


class NaivelyError(ValueError):
    """A mistake in the data, the options or a model file. The message says how to fix it."""


class NaivelyWarning(UserWarning):
    """Something that was handled, but may not be what the user meant."""


def missing_extra(extra: str, need: str) -> NaivelyError:
    """The error for an optional dependency that is not installed."""
    return NaivelyError(
        f"{need} needs the '{extra}' extra. "
        f'In a checkout of naively, run: pip install ".[{extra}]"'
    )
