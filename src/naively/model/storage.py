"""The model file: data only, checked as it is read, and replaced atomically.

It has a compressed body that is read whole, and then indexes that are read on demand.
docs/reference/model-format.md describes the layout.
"""

import hashlib
import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from naively import _kernel
from naively.base.atomic import replacing
from naively.base.errors import DamagedError, Either, Message, NaivelyError
from naively.base.limits import MAX_CLASSES
from naively.base.options import Label, Options
from naively.base.types import Array, Arrays, Bytes, Record
from naively.model.bins import BinnedLift, ExactValueLift, Values
from naively.model.categories import Categorical, Categories, CategoryLift
from naively.model.counts import Counts
from naively.model.crosses import CrossLift, FeatureCross
from naively.model.evidence import Weighted
from naively.model.history import HeldRows, History, LeaveOneOutScores
from naively.model.model import Model, Tuning
from naively.model.multilabel import ByLabel, MultilabelCurves, OneVsRest
from naively.model.numbers import Gaussian, Numbers
from naively.model.tally import Classes, Plan, Tally
from naively.model.term_curves import TermCurves
from naively.model.tokenizer import TOKENIZER_VERSION
from naively.model.trees import Forest, ForestLift, Slotting
from naively.model.vectors import Embedding, MultivariateNormal, NumberColumns, VectorColumn
from naively.model.vocabulary import TermTally
from naively.model.words import Bag, Bernoulli, Documents, Multinomial, Words
from naively.schema import EVERY_ROW, Schema

FORMAT_VERSION = 3

MAGIC = b"\x89naively"
# Magic, format version, tokenizer version, and the sizes of the header and of the unpacked body.
_PREAMBLE = struct.Struct("<8sIIQQ")
# From version 2 on, the size of the packed body follows.
_PACKED_SIZE = struct.Struct("<Q")
_DIGEST_SIZE = hashlib.sha256().digest_size
# Counts do not compress this well, so a file that claims more is refused before any allocation.
_MAX_EXPANSION, _EXPANSION_SLACK = 1000, 2**26
# A smaller index is read at once, which takes a few milliseconds and needs no open file.
_ON_DEMAND_FROM = 2**24
# Windows cannot replace a file that is open, so there a model never holds on to its file.
_CAN_HOLD_FILES = os.name != "nt"

_ALIGNMENT = 8
# msgspec does not encode NumPy's scalars, so they are converted to Python's.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.item())
# The one array of a tally that is saved as an index. It is in the body, whose checksum covers it.
_CHECKSUMS = "page_checksums"

# Every feature and family that a model may hold.
REGISTRY: list[type[Any]] = [
    *(Bag, Categories, Documents, FeatureCross, Numbers, Values, Words),
    *(Bernoulli, Categorical, Gaussian, Multinomial),
    *(BinnedLift, CategoryLift, CrossLift, ExactValueLift, TermCurves, Weighted),
    *(Embedding, NumberColumns, VectorColumn, MultivariateNormal),
    *(Forest, ForestLift, Slotting),
    *(ByLabel, MultilabelCurves, OneVsRest),
]


class _Described(Record, array_like=True):
    type: Annotated[str, msgspec.Meta(pattern=r"\A([ui][1248]|f[48])\Z")]
    length: Annotated[int, msgspec.Meta(ge=0)]


class _Header(Record, kw_only=True, forbid_unknown_fields=True):
    schema: Schema
    options: Options
    classes: Annotated[tuple[Label, ...], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]
    plan: Plan
    pruned: bool
    compact: bool
    tuning: Tuning
    held_out: LeaveOneOutScores | None
    history: History = History()
    # The arrays of the class weights, of each feature of the plan, and of any rows' hashes.
    arrays: tuple[dict[str, _Described], ...]


def to_bytes(model: Model) -> bytes:
    return b"".join(_encoded(model))


def from_bytes(content: bytes, name: str = "The model") -> Model:
    return _read(io.BytesIO(content), name)


def save(model: Model, path: Path) -> None:
    with replacing(path) as file:
        file.writelines(_encoded(model))


def load(path: Path) -> Model:
    """The model in a file. A large vocabulary is read later, as far as it is needed."""
    try:
        with path.open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise inaccessible(path, "read", error.strerror) from error


@contextmanager
def locked(path: Path, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold an exclusive lock on a file. `waiting` may end a wait for it, by raising."""
    from filelock import FileLock, Timeout

    real = path.resolve()
    if not real.parent.is_dir():
        raise inaccessible(path, "opened", "its folder does not exist")
    # Whoever may change the model next must be able to open the lock, whatever the umask.
    lock = FileLock(real.with_name(f".{real.name}.lock"), mode=0o666)
    while not lock.is_locked:
        try:
            held = lock.acquire(timeout=0.05)
        except Timeout:
            waiting()
        except OSError as error:
            raise inaccessible(path, "locked", error.strerror) from error
    with held:
        yield


def _encoded(model: Model) -> list[bytes | memoryview]:
    tally = model.tally
    groups: list[Arrays] = []
    indexes: list[Bytes] = []
    for part in (tally.rows, *tally.parts.values()):
        # A compact model is there to be small, and an index is not compressed.
        index = part.index() if isinstance(part, TermTally) and not model.compact else None
        groups.append(part.arrays() if index is None else {_CHECKSUMS: _kernel.checksums(index)})
        indexes += [] if index is None else [index]
    groups += [tally.held.arrays()] if tally.held else []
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
            history=model.history,
            arrays=tuple(
                {name: _Described(array.dtype.str[1:], array.size) for name, array in group.items()}
                for group in groups
            ),
        )
    )
    body = bytearray(header)
    for group in groups:
        for array in group.values():
            body += bytes(-len(body) % _ALIGNMENT)
            body += np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
    packed = pa.compress(body, "zstd", asbytes=True)
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, TOKENIZER_VERSION, len(header), len(body))
    signed = preamble + _PACKED_SIZE.pack(len(packed)) + packed
    return [signed, hashlib.sha256(signed).digest(), *(index.data for index in indexes)]


def _read(file: BinaryIO, name: str) -> Model:
    opened = Container(file, name)
    try:
        return _decode(opened)
    except DamagedError:
        raise
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise DamagedError.of(name, f"its parts do not fit together: {error}") from error


def _decode(opened: "Container") -> Model:
    header = msgspec.json.decode(opened.body[: opened.header_size], type=_Header, dec_hook=_tagged)
    schema = _schema_from_version_1(header.schema) if opened.version == 1 else header.schema
    groups, tally = _arrays(header, opened), Tally(header.plan)
    tally.classes, tally.pruned = Classes(header.classes), header.pruned
    size = len(tally.classes)
    if tally.classes.labels != header.classes or len(set(tally.classes.texts)) != size:
        raise ValueError("the classes are not distinct and sorted")
    tally.rows = Counts.from_arrays(groups[0], size)
    if not tally.weights.all():
        raise ValueError("a class has no rows")
    if len(groups) == len(tally.plan) + 2:
        tally.held = HeldRows.from_arrays(groups.pop())
    for feature, arrays in zip(tally.plan, groups[1:], strict=True):
        kind = feature.tally_type
        if _CHECKSUMS in arrays and issubclass(kind, TermTally):
            tally.parts[feature] = kind.from_index(opened.next_index(arrays[_CHECKSUMS]), size)
        else:
            tally.parts[feature] = kind.from_arrays(arrays, size)
    if (header.classes[-1] == EVERY_ROW and size > 1) != bool(schema.multilabel):
        raise ValueError("the classes do not fit the form of the labels")
    if opened.unread:
        raise ValueError("there are bytes after its end")

    rest = header.tuning, header.held_out, header.compact, header.history
    model = Model(schema, header.options, tally, *rest)
    _check_plan(header)
    # Scoring an empty row proves that the plan and the tuning belong together.
    if np.isnan(model.posterior(model.read_one({})).log).any():
        raise ValueError("it gives no probabilities")
    return model


def _tagged(base: type, value: Any) -> Any:
    """The msgspec hook that builds a feature or a family from its tagged JSON."""
    tag = value.get("type") if isinstance(value, dict) else None
    for entry in REGISTRY:
        if entry.__struct_config__.tag == tag:
            return msgspec.convert(value, entry, dec_hook=_tagged, str_keys=True)
    raise ValueError(f"there is no feature or family called {tag!r}")


def _arrays(header: _Header, opened: "Container") -> list[Arrays]:
    groups: list[Arrays] = []
    position = opened.header_size
    for described in header.arrays:
        groups.append({})
        for name, array in described.items():
            position += -position % _ALIGNMENT
            groups[-1][name] = np.frombuffer(opened.body, f"<{array.type}", array.length, position)
            position += groups[-1][name].nbytes
    if position != len(opened.body):
        raise ValueError("there are bytes after the last array")
    return groups


def _schema_from_version_1(schema: Schema) -> Schema:
    """Version 1 marked a blank column by its reason, and having no label column by " y"."""
    columns = tuple(c.replace(blank=c.reason == "every cell is empty") for c in schema.columns)
    return schema.replace(columns=columns, label=None if schema.label == " y" else schema.label)


def _check_plan(header: _Header) -> None:
    """Every column is counted as its kind says, and no family is there twice."""
    schema = header.schema
    read = [(column, feature.kinds) for feature in header.plan for column in feature.columns]
    if {column for column, _ in read} != set(schema.used) or any(
        schema.by_name[column].kind not in kinds for column, kinds in read
    ):
        raise ValueError("the columns are not those that were counted")
    families = [(type(getattr(f, "inner", f)), f.feature) for f in header.tuning.estimators]
    if len(set(families)) < len(families):
        raise ValueError("a family is there twice")


def inaccessible(path: Path, action: str, reason: str | None) -> NaivelyError:
    cause = f"The model {path} cannot be {action}: {reason}."
    return NaivelyError(cause, "Check the path and its permissions.")


class Container:
    """An opened file, with its body checked and unpacked. Its indexes are then taken in order."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        # Checked first, so that a huge file of another kind is not read.
        if file.read(len(MAGIC)) != MAGIC:
            fix = Message("Give a file that `{}` wrote.", Either("save", "naively train"))
            raise NaivelyError(f"{name} is not a naively model.", fix)
        self._file = file if file.seekable() else io.BytesIO(MAGIC + file.read())
        self._name, self._size = name, self._file.seek(0, os.SEEK_END)
        self._file.seek(0)

        signed = self._read(_PREAMBLE.size).tobytes()
        _, self.version, tokenizer, self.header_size, body_size = _PREAMBLE.unpack(signed)
        if self.version > FORMAT_VERSION or tokenizer > TOKENIZER_VERSION:
            raise NaivelyError(
                f"{name} was saved by a newer naively (format version {self.version}, tokenizer "
                f"version {tokenizer}; this one reads up to {FORMAT_VERSION} and "
                f"{TOKENIZER_VERSION}).",
                "Upgrade naively to open it.",
            )
        self._require(self.version and tokenizer, "it has no version")
        packed_size = self.unread - _DIGEST_SIZE
        if self.version > 1:
            signed += self._read(_PACKED_SIZE.size).tobytes()
            (packed_size,) = _PACKED_SIZE.unpack_from(signed, _PREAMBLE.size)
        packed, digest = self._read(packed_size).data, hashlib.sha256(signed)
        digest.update(packed)
        is_intact = digest.digest() == self._read(_DIGEST_SIZE).tobytes()
        self._require(is_intact, "its checksum does not match, so it was cut short or altered")
        most = _MAX_EXPANSION * packed_size + _EXPANSION_SLACK
        is_possible = self.header_size <= body_size <= most
        self._require(is_possible, "the sizes that it states are impossible")
        try:
            self.body = memoryview(pa.decompress(packed, body_size, "zstd"))
        except (ValueError, OSError) as error:
            raise DamagedError.of(name, f"its body cannot be unpacked: {error}") from error

    @property
    def unread(self) -> int:
        return self._size - self._file.tell()

    def next_index(self, checksums: Array) -> _kernel.Pages:
        """The pages that have these checksums. They can be used after the file is closed."""
        self._require(checksums.dtype == np.uint64, "an index has checksums of the wrong type")
        size, name = len(checksums) * _kernel.PAGE_SIZE, os.fsencode(self._name)
        can_hold = _CAN_HOLD_FILES and not isinstance(self._file, io.BytesIO)
        if can_hold and _ON_DEMAND_FROM <= size <= self.unread:
            start = self._file.seek(size, os.SEEK_CUR) - size
            return _kernel.Pages(self._file.fileno(), start, checksums, name)
        return _kernel.Pages(self._read(size), checksums, name)

    def _read(self, size: int) -> Bytes:
        self._require(0 <= size <= self.unread, "it is cut short")
        # NumPy asks for huge pages, which make look-ups in an index much faster.
        content = np.empty(size, np.uint8)
        self._require(self._file.readinto(content) == size, "it is cut short")  # type: ignore[attr-defined]
        return content

    def _require(self, holds: object, damage: str) -> None:
        if not holds:
            raise DamagedError.of(self._name, damage)
