"""The model file: data only, checked as it is read, and replaced atomically.

docs/reference/model-format.md describes the layout.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from naively import container
from naively.atomic import replacing
from naively.errors import DamagedError, NaivelyError
from naively.evidence import registry
from naively.limits import MAX_CLASSES
from naively.model import LeaveOneOutScores, Model, Tuning
from naively.options import Label, Options
from naively.schema import Schema
from naively.schema.label_sets import EVERY_ROW
from naively.tally.classes import Classes
from naively.tally.counts import Counts
from naively.tally.feature import Addable, Indexable, Plan
from naively.tally.packing import Arrays
from naively.tally.tally import Tally

_ALIGNMENT = 8
# NumPy's floats pass for Python's everywhere but here.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.item())
# The one array of a tally that is saved as an index.
_CHECKSUMS = "page_checksums"


class _Array(msgspec.Struct, frozen=True, array_like=True):
    type: Annotated[str, msgspec.Meta(pattern=r"\A([ui][1248]|f[48])\Z")]
    length: Annotated[int, msgspec.Meta(ge=0)]


class _Header(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    schema: Schema
    options: Options
    classes: Annotated[tuple[Label, ...], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]
    plan: Plan
    pruned: bool
    compact: bool
    tuning: Tuning
    held_out: LeaveOneOutScores | None
    # The arrays of the class weights, then those of each feature of the plan.
    arrays: tuple[dict[str, _Array], ...]


def to_bytes(model: Model) -> bytes:
    file = io.BytesIO()
    _write(model, file, 1)
    return file.getvalue()


def from_bytes(content: bytes, name: str = "The model") -> Model:
    return _read(io.BytesIO(content), name)


def save(model: Model, path: Path, threads: int = 1) -> None:
    with replacing(path) as file:
        _write(model, file, threads)


def load(path: Path) -> Model:
    """The model in a file. A large vocabulary is read later, as far as it is needed."""
    try:
        with path.open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise _inaccessible(path, "read", error.strerror) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on a model file, waiting for it if need be."""
    from filelock import FileLock

    real = path.resolve()
    if not real.parent.is_dir():
        raise _inaccessible(path, "opened", "its folder does not exist")
    try:
        # Whoever may change the model next must be able to open the lock, whatever the umask.
        lock = FileLock(real.with_name(f".{real.name}.lock"), mode=0o666).acquire()
    except OSError as error:
        raise _inaccessible(path, "locked", error.strerror) from error
    with lock:
        yield


def _write(model: Model, file: BinaryIO, threads: int) -> None:
    tally = model.tally
    groups: list[Arrays] = []
    indexes: list[NDArray[np.uint8]] = []
    for part in (tally.rows, *tally.parts.values()):
        # A compact model is there to be small, and an index is not compressed.
        index = part.index(threads) if isinstance(part, Indexable) and not model.compact else None
        groups.append(part.arrays() if index is None else {_CHECKSUMS: container.checksums(index)})
        indexes += [] if index is None else [index]
    header = _ENCODER.encode(
        _Header(
            schema=model.schema,
            options=model.options,
            classes=model.classes.labels,
            plan=tally.plan,
            pruned=tally.pruned,
            compact=model.compact,
            tuning=model.tuning,
            held_out=model.held_out,
            arrays=tuple(
                {name: _Array(array.dtype.str[1:], array.size) for name, array in group.items()}
                for group in groups
            ),
        )
    )
    body = bytearray(header)
    for group in groups:
        for array in group.values():
            body += bytes(-len(body) % _ALIGNMENT)
            body += np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
    container.write(file, body, len(header), indexes)


def _read(file: BinaryIO, name: str) -> Model:
    opened = container.Container(file, name)
    try:
        return _decode(opened)
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        if isinstance(error, DamagedError):
            raise
        raise DamagedError.of(name, f"its parts do not fit together: {error}") from error


def _decode(opened: container.Container) -> Model:
    body, header_size = opened.body, opened.header_size
    header = msgspec.json.decode(body[:header_size], type=_Header, dec_hook=registry.decode)
    if opened.version == 1:
        header = replace(header, schema=_schema_from_version_1(header.schema))
    groups: list[dict[str, NDArray[Any]]] = []
    position = header_size
    for described in header.arrays:
        groups.append({})
        for name, array in described.items():
            position += -position % _ALIGNMENT
            groups[-1][name] = np.frombuffer(body, f"<{array.type}", array.length, position)
            position += groups[-1][name].nbytes
    if position != len(body):
        raise ValueError("there are bytes after the last array")

    tally = Tally(header.plan)
    tally.classes, tally.pruned = Classes(header.classes), header.pruned
    size = len(tally.classes)
    if tally.classes.labels != header.classes or len(set(tally.classes.texts)) != size:
        raise ValueError("the classes are not distinct and sorted")
    tally.rows = Counts.from_arrays(groups[0], size)
    if not tally.weights.all():
        raise ValueError("a class has no rows")
    for feature, arrays in zip(tally.plan, groups[1:], strict=True):
        tally.parts[feature] = _part(feature.tally_type, arrays, size, opened)
    if (header.classes[-1] == EVERY_ROW and size > 1) != bool(header.schema.multilabel):
        raise ValueError("the classes do not fit the form of the labels")
    opened.check_end()

    model = Model(
        header.schema, header.options, tally, header.tuning, header.held_out, compact=header.compact
    )
    _check_sources(header)
    # Scoring an empty row proves that the plan and the tuning belong together.
    if np.isnan(model.posterior(model.read_one({})).log).any():
        raise ValueError("it gives no probabilities")
    return model


def _part(kind: type[Addable], arrays: Arrays, classes: int, opened: container.Container) -> Any:
    if _CHECKSUMS in arrays and issubclass(kind, Indexable):
        return kind.from_index(opened.next_index(arrays[_CHECKSUMS]), classes)
    return kind.from_arrays(arrays, classes)


def _schema_from_version_1(schema: Schema) -> Schema:
    """Version 1 marked a blank column by its reason, and having no label column by " y"."""
    columns = tuple(replace(c, blank=c.reason == "every cell is empty") for c in schema.columns)
    return replace(schema, columns=columns, label=None if schema.label == " y" else schema.label)


def _check_sources(header: _Header) -> None:
    """Every column is counted as its kind says, and no source of evidence is there twice."""
    schema = header.schema
    read = [(column, feature.kinds) for feature in header.plan for column in feature.columns]
    if {column for column, _ in read} != set(schema.used) or any(
        schema.by_name[column].kind not in kinds for column, kinds in read
    ):
        raise ValueError("the columns are not those that were counted")
    sources = [(type(getattr(f, "inner", f)), f.feature) for f in header.tuning.estimators]
    if len(set(sources)) < len(sources):
        raise ValueError("a source of evidence is there twice")


def _inaccessible(path: Path, action: str, reason: str | None) -> NaivelyError:
    cause = f"The model {path} cannot be {action}: {reason}."
    return NaivelyError(cause, "Check the path and its permissions.")
