"""The model file: data only, checked whole when read, and replaced atomically.

docs/model-format.md describes the layout.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from naively.atomic import replacing
from naively.errors import Either, Message, NaivelyError
from naively.evidence import registry
from naively.limits import MAX_CLASSES
from naively.model import LeaveOneOutScores, Model, Tuning
from naively.options import Label, Options
from naively.schema import Schema
from naively.tally.classes import Classes
from naively.tally.counts import Counts
from naively.tally.feature import Plan
from naively.tally.tally import Tally
from naively.text.tokenizer import TOKENIZER_VERSION

FORMAT_VERSION = 2

MAGIC = b"\x89naively"
# Magic, format version, tokenizer version, and the sizes of the header and of the unpacked body.
_PREAMBLE = struct.Struct("<8sIIQQ")
_DIGEST_SIZE = hashlib.sha256().digest_size
_ALIGNMENT = 8
# Counts do not compress this well, so a file that claims more is refused before any allocation.
_MAX_EXPANSION, _EXPANSION_SLACK = 1000, 2**26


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
    tally = model.tally
    groups = [part.arrays() for part in (tally.rows, *tally.parts.values())]
    header = msgspec.json.encode(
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
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, TOKENIZER_VERSION, len(header), len(body))
    content: bytes = preamble + pa.compress(body, "zstd", asbytes=True)
    return content + hashlib.sha256(content).digest()


def from_bytes(content: bytes, name: str = "The model") -> Model:
    _check_magic(content, name)
    if len(content) < _PREAMBLE.size + _DIGEST_SIZE:
        raise _damaged(name, "it is cut short")
    _, version, tokenizer, header_size, body_size = _PREAMBLE.unpack_from(content)
    if version > FORMAT_VERSION or tokenizer > TOKENIZER_VERSION:
        raise NaivelyError(
            f"{name} was saved by a newer naively (format version {version}, tokenizer version "
            f"{tokenizer}; this one reads up to {FORMAT_VERSION} and {TOKENIZER_VERSION}).",
            "Upgrade naively to open it.",
        )
    signed = memoryview(content)[:-_DIGEST_SIZE]
    if hashlib.sha256(signed).digest() != content[-_DIGEST_SIZE:]:
        raise _damaged(name, "its checksum does not match, so it was cut short or altered")
    if not version or not tokenizer:
        raise _damaged(name, "it has no version")
    if not header_size <= body_size <= _MAX_EXPANSION * len(content) + _EXPANSION_SLACK:
        raise _damaged(name, "the sizes that it states are impossible")
    try:
        body = pa.decompress(signed[_PREAMBLE.size :], body_size, "zstd")
        return _decode(memoryview(body), header_size, version)
    except (ValueError, LookupError, ArithmeticError, OSError, RecursionError) as error:
        raise _damaged(name, f"its parts do not fit together: {error}") from error


def save(model: Model, path: Path) -> None:
    content = to_bytes(model)
    with replacing(path) as file:
        file.write(content)


def load(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            # Checked first, so that a huge file of another kind is not read.
            start = file.read(len(MAGIC))
            _check_magic(start, str(path))
            return from_bytes(start + file.read(), str(path))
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


def _decode(body: memoryview, header_size: int, version: int) -> Model:
    header = msgspec.json.decode(body[:header_size], type=_Header, dec_hook=registry.decode)
    if version == 1:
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
        tally.parts[feature] = feature.tally_type.from_arrays(arrays, size)

    model = Model(
        header.schema, header.options, tally, header.tuning, header.held_out, compact=header.compact
    )
    _check_sources(header)
    # Scoring an empty row proves that the plan and the tuning belong together.
    if np.isnan(model.posterior(model.read_one({})).log).any():
        raise ValueError("it gives no probabilities")
    return model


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


def _check_magic(content: bytes, name: str) -> None:
    if not content.startswith(MAGIC):
        fix = Message("Give a file that `{}` wrote.", Either("save", "naively train"))
        raise NaivelyError(f"{name} is not a naively model.", fix)


def _inaccessible(path: Path, action: str, reason: str | None) -> NaivelyError:
    cause = f"The model {path} cannot be {action}: {reason}."
    return NaivelyError(cause, "Check the path and its permissions.")


def _damaged(name: str, reason: str) -> NaivelyError:
    return NaivelyError(f"{name} is damaged: {reason}.", "Restore it from a copy, or train again.")
