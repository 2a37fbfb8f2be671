"""The options of training, checked once."""

import math
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args

import msgspec

from naively.base.errors import Either, Message, NaivelyError, Option, invalid
from naively.base.types import Record

Kind: TypeAlias = Literal[
    "text", "category", "binary", "number", "date", "counts", "vector", "ignore"
]
TextModel: TypeAlias = Literal["multinomial", "binarized", "bernoulli", "complement"]
PriorRule: TypeAlias = Literal["empirical", "uniform"]
Label: TypeAlias = str | bool | int | float
FilePath: TypeAlias = str | os.PathLike[str]
Costs: TypeAlias = Mapping[Any, Any] | FilePath

MAX_NGRAMS = 8
_MAX_COUNT = 2**31 - 1
_THREADS = ContextVar("threads", default=1)
# Far above any real use, and low enough that products of such numbers stay finite.
_LARGEST = 1e100

Amount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)]
Prior: TypeAlias = PriorRule | tuple[tuple[Label, Amount], ...]


class Options(Record, kw_only=True, forbid_unknown_fields=True):
    """The `ModelKeywords` as a model stores them.

    None means the textbook default, or that tuning decides. A number, a choice or a flag is checked
    by its type here, and anything else by a function in `_CHECKS`.
    """

    plain: bool = False
    columns: str | dict[str, str] | None = None
    text_model: TextModel | None = None
    smoothing: Amount | None = None
    prior: Prior = "empirical"
    ngrams: Annotated[int, msgspec.Meta(ge=1, le=MAX_NGRAMS)] | None = None
    char_ngrams: Annotated[int, msgspec.Meta(ge=0, le=MAX_NGRAMS)] | None = None
    stop_words: tuple[str, ...] = ()
    min_count: Annotated[int, msgspec.Meta(ge=1)] | None = None
    tie: Label | None = None
    missing: tuple[str, ...] = ()
    max_terms: Annotated[int, msgspec.Meta(ge=1)] | None = None
    encoder: str | None = None
    independent: bool = False

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Options":
        """Options from values as a user gives them. Raises on any that makes no sense."""
        return cls(**{n: _checked(n, value) for n, value in given.items() if value is not None})

    def smoothing_or(self, default: float) -> float:
        return default if self.smoothing is None else self.smoothing

    def chosen(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        defaults = Options()
        return [n for n in self.__struct_fields__ if getattr(self, n) != getattr(defaults, n)]


def thread_count(n_jobs: int | None, *, distributed: bool = False) -> int:
    """The threads to use. None is every core, and negative numbers count back from there."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min(cores or 1, _cpu_quota())
    if n_jobs is None:
        # Dask and Spark already run a task on each core.
        return 1 if distributed else cores
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise invalid("n_jobs", n_jobs, "Give a number of threads, or -1.")
    return min(int(n_jobs), cores) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)


@contextmanager
def using_threads(n_jobs: int | None, *, distributed: bool = False) -> Iterator[None]:
    """Set `threads` for the block. No result depends on it."""
    token = _THREADS.set(thread_count(n_jobs, distributed=distributed))
    try:
        yield
    finally:
        _THREADS.reset(token)


def threads() -> int:
    """How many threads the running call may use. It is 1 in a thread that the call has started."""
    return _THREADS.get()


def in_parallel(work: Callable[[Any], object], items: Iterable[Any]) -> None:
    """Do the work on each item. One item, or one thread, starts no pool."""
    if min(threads(), len(items := list(items))) < 2:
        list(map(work, items))
    else:
        with ThreadPoolExecutor(threads()) as pool:
            list(pool.map(work, items))


@cache
def _cpu_quota(root: Path = Path("/")) -> int:
    """The cores' worth of time that Linux's control groups allow, as in a container."""
    quotas = [sys.maxsize]
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text()
        for is_v1, group in re.findall(r"(?m)^\d+:(|.*\bcpu\b.*):/(.*)", groups):
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if is_v1 else ["cpu.max"]
            for level in (Path(group), *Path(group).parents):
                folder = root / "sys/fs/cgroup" / ("cpu" if is_v1 else "") / level
                # No quota is written as "max" or -1.
                with suppress(OSError, ValueError):
                    time, period = " ".join((folder / name).read_text() for name in names).split()
                    quotas.append(math.ceil(int(time) / int(period)))
    return min(quota for quota in quotas if quota > 0)


def checked_prior(prior: object) -> Prior:
    """A prior from its name, or from a mapping of classes to weights."""
    if not isinstance(prior, Mapping):
        return _one_of("prior", prior, get_args(PriorRule), "or a weight for each class")  # type: ignore[no-any-return]
    weights = tuple(
        (_label("prior", label), _amount(Message("The prior of {!r}", label), weight))
        for label, weight in prior.items()
    )
    if not any(weight for _, weight in weights):
        raise NaivelyError("The prior gives no class a weight.", "Make one of them above 0.")
    return weights


def checked_count(name: str, value: object, least: int, most: int = _MAX_COUNT) -> int:
    """A whole number that the user gave for the option `name`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise invalid(name, value, f"Give a whole number from {least} to {most:,}.")


def _one_of(name: str, value: object, choices: tuple[Any, ...], *more: str) -> Any:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    raise invalid(name, value, f"Use one of: {', '.join(choices + more)}.")


def _amount(name: str | Message, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or not value <= _LARGEST:
        raise invalid(name, value, "Give a finite number, 0 or more.")
    return float(value)


def _unboxed(value: Any) -> object:
    """The Python value inside a NumPy scalar."""
    return value.item() if getattr(value, "shape", None) == () else value


def _label(name: str, value: object) -> Label:
    value = _unboxed(value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    cause = Message("{} names {}, which cannot be a class.", Option(name), repr(value))
    raise NaivelyError(cause, "Give a string, a finite number, True or False.")


def _columns(value: object) -> str | dict[str, str]:
    if isinstance(value, Mapping):
        return {str(name): str(kind) for name, kind in value.items()}
    if not isinstance(value, str):
        raise invalid("columns", value, "Give one kind, or a mapping of names to kinds.")
    return value


def _strings(name: str, values: object) -> tuple[str, ...]:
    # An iterator would be empty by the second fit.
    if not isinstance(values, Collection):
        raise invalid(name, values, "Give a list.")
    return tuple(sorted({str(value) for value in values}))


def _encoder(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise invalid("encoder", value, "Give a Hugging Face name or a folder.")
    return os.fsdecode(value)


def _stop_words(value: object) -> tuple[str, ...]:
    if isinstance(value, str | os.PathLike):
        path = Path(value)
        try:
            value = path.read_text(encoding="utf-8-sig").replace(",", " ").split()
        except (OSError, UnicodeError) as error:
            example = Either("stop_words=['the']", Option("stop_words", "the,").text(flags=True))
            raise NaivelyError(
                f"The stop words in {str(path)!r} cannot be read ({error}).",
                Message("Give a UTF-8 file of them, or a list such as {}.", example),
            ) from error
    return _strings("stop_words", value)


_CHECKS: dict[str, Callable[[Any], object]] = {
    "columns": _columns,
    "prior": checked_prior,
    "stop_words": _stop_words,
    "encoder": _encoder,
    "tie": lambda value: _label("tie", value),
    "missing": lambda value: _strings(
        "missing", [value] if isinstance(value, str | Real) else value
    ),
}


@cache
def _stored_type(name: str) -> msgspec.inspect.Type:
    """The type of an option that is set."""
    declared = next(f.type for f in msgspec.structs.fields(Options) if f.name == name)
    found = msgspec.inspect.type_info(declared)
    return found.types[0] if isinstance(found, msgspec.inspect.UnionType) else found


def _checked(name: str, value: object) -> Any:
    if name in _CHECKS:
        return _CHECKS[name](value)
    match _stored_type(name):
        case msgspec.inspect.IntType(ge=least, le=most):
            return checked_count(name, value, least or 0, most or _MAX_COUNT)
        case msgspec.inspect.LiteralType(values=choices):
            return _one_of(name, value, choices)
        case msgspec.inspect.FloatType():
            return _amount(name, value)
    if not isinstance(value := _unboxed(value), bool):
        raise invalid(name, value, "Give True or False.")
    return value
