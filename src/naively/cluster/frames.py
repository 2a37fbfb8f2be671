"""What Dask and Spark DataFrames share: their label columns, their passes and predictions."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Generic, Protocol, cast

import msgspec
import pyarrow as pa

from naively.answer.decisions import Decider
from naively.base import errors
from naively.base.errors import Message, NaivelyError, Notice, match, shown, warn
from naively.base.options import threads, using_threads
from naively.base.types import Record
from naively.io.batch import Batch, concatenate
from naively.io.memory import from_memory
from naively.model import Model
from naively.schema import Schema, find_column
from naively.training.data import HEAD_BYTES, HEAD_ROWS, Data, Folded, Job, Merge

PROBE_ROWS = 100
_unpickled = lru_cache(maxsize=2)(pickle.loads)


class DistributedFrame(Data, Protocol):
    """A Dask or Spark DataFrame."""

    columns: list[str]

    def with_predictions(self, decider: Decider, kept: dict[str, str]) -> Any:
        """A lazy frame of the `kept` columns, under their new names, and then the decider's.

        Raises at once if the frame lacks a column that the model reads.
        """


def target_columns(
    frame: DistributedFrame,
    schema: Schema | None,
    y: object,
    sample_weight: object,
    groups: object = None,
) -> tuple[str, str | None]:
    """The frame's label and weight columns: those named, or else those of a model's schema."""
    label = schema.label if schema and y is None else y
    if not (
        isinstance(label, str)
        and isinstance(sample_weight, str | None)
        and isinstance(groups, str | None)
    ):
        raise NaivelyError(
            f"Labels, weights and groups must be columns of {frame.name}.",
            Message("Name them, as in {y} and {sample_weight}.", y="team", sample_weight="visits"),
        )
    if groups:
        _column_of(frame, groups, "group")
    weight = sample_weight and _column_of(frame, sample_weight, "weight").strip()
    if not weight and schema and (weight := schema.weight) and not match([weight], frame.columns):
        # Or each partition would warn of it.
        warn(f"{frame.name} has no column {shown(weight)} of weights, so each row weighs 1.")
        weight = None
    if set(label) & set(".,*[") and not match([label], frame.columns):
        cause = f"{shown(label)} is no column of {frame.name}, where a label cannot be a path."
        raise NaivelyError(cause, "Put each row's label, or its list of labels, in one column.")
    return _column_of(frame, label, "label").strip(), weight


def _column_of(frame: DistributedFrame, name: str, role: str) -> str:
    """The frame's own spelling of a column's name."""
    return find_column(Batch({column: [] for column in frame.columns}, 0, frame.name), name, role)


class MapReduce(Record, Generic[Folded]):
    """A job and its merge as tasks, which pass on a result and its warnings as bytes.

    A retried task gets the same inputs again, and a merge changes its arguments. So each merge
    unpickles its own copies.
    """

    job: Job[Folded]
    merge: Merge[Folded]
    compression: str | None = None
    n_jobs: int = msgspec.field(default_factory=threads)

    def map(self, batches: Iterable[Batch]) -> bytes:
        with errors.collected_warnings(quiet=True) as warned, using_threads(self.n_jobs):
            result = self.job(batches)
        return self._packed(result, [*warned.values()])

    def reduce(self, parts: Iterable[bytes]) -> bytes:
        unpacked = map(self._unpacked, parts)
        result, warned = next(unpacked)
        for other, more in unpacked:
            result, warned = self.merge(result, other), warned + more
        return self._packed(result, warned)

    def result(self, packed: bytes) -> Folded:
        """On the driver: the result, after the workers' warnings."""
        result, warned = self._unpacked(packed)
        for warning in warned:
            warn(warning.cause, warning.fix)
        return result

    def _packed(self, result: Folded, warned: list[Notice]) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.output_stream(sink, self.compression) as stream:
            pickle.dump((result, warned), stream, pickle.HIGHEST_PROTOCOL)
        return bytes(sink.getvalue())

    def _unpacked(self, packed: bytes) -> tuple[Folded, list[Notice]]:
        stream = io.BufferedReader(pa.input_stream(memoryview(packed), self.compression))
        return cast("tuple[Folded, list[Notice]]", pickle.load(stream))


def batches_of(table: Any, origin: str, rows_before: int = 0) -> Iterator[Batch]:
    """The batches of a pandas or an Arrow table, with `origin` as their name in messages."""
    for batch in from_memory(table).batches():
        yield batch.replace(origin=origin, first_row=rows_before + batch.first_row)


def fetch_head(first: Callable[[int], Any], origin: str) -> Batch:
    """The rows to infer column kinds from, as many as for local data. `first(n)` fetches n rows."""
    head = concatenate(list(batches_of(first(PROBE_ROWS), origin)))
    if head.size < PROBE_ROWS:
        return head
    fitting = PROBE_ROWS * HEAD_BYTES // max(head.nbytes, 1)
    return concatenate(list(batches_of(first(min(fitting, HEAD_ROWS) + 1), origin)))


def predictions(shipped: bytes, batches: Iterable[Batch]) -> pa.Table:
    """The table of predictions, from a pickled Decider that each process unpickles once."""
    with using_threads((decider := _unpickled(shipped)).n_jobs):
        return pa.Table.from_batches(decider.tables(batches))


def predict_lazily(
    frame: DistributedFrame, model: Model, keep: object = None, **options: Any
) -> Any:
    """The frame's columns, or those in `keep`, then what a Decider with these options adds."""
    named = (_column_of(frame, name, "output") for name in Decider(model, keep=keep).keep)
    kept = list(dict.fromkeys(named)) or frame.columns
    # Kept columns never pass through the Decider, and so keep their types. It only names them.
    names = Decider(model, keep=kept, **options).schema().names
    renamed = dict(zip(kept, names, strict=False))
    return frame.with_predictions(Decider(model, **options), renamed)
