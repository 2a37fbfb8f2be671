"""A Spark DataFrame as training data, and as rows to predict.

Only DataFrame methods are used, since Spark Connect has neither RDDs nor a SparkContext.
"""

import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from naively.answer.decisions import Decider
from naively.base.errors import NaivelyError, listed, match, warn
from naively.cluster.frames import PROBE_ROWS, MapReduce, batches_of, fetch_head, predictions
from naively.io.batch import Batch
from naively.schema import Schema
from naively.schema.dates import zones_in
from naively.training.data import Folded, Job, Merge

_NAME = "the Spark DataFrame"
_PACKED = "packed binary"
_BRANCHES = 32
_ZONE = "spark.sql.session.timeZone"
_CONNECT = "pyspark.sql.connect"
# Spark Connect refuses a message of over 128 MB, so anything larger than this travels in pieces.
_MESSAGE_BYTES = 2**25


class SparkFrame:
    """Each partition is a shard. Results are rows of a query, so Spark counts each task once."""

    name = _NAME
    repeatable = True

    def __init__(self, frame: Any, schema: Schema | None) -> None:
        if frame.isStreaming:
            fix = "Pass each batch, from foreachBatch."
            raise NaivelyError("A streaming Spark DataFrame has no end.", fix)
        self.columns: list[str] = frame.columns
        # mapInArrow looks columns up by name, and takes a dot for a field of a struct.
        frame = frame.toDF(*(f"_{place}" for place in range(len(self.columns))))
        self._places = list(range(len(self.columns)))
        # A time that had no zone is read as Spark shows it. The original follows, to be kept.
        for place in _without_zones(frame, self.columns, schema):
            self._places[place], time = len(frame.columns), functions.col(f"_{place}")
            frame = frame.withColumns(
                {f"own{place}": time, f"_{place}": time.cast("timestamp_ntz")}
            )
        self._frame = frame

    def head(self) -> Batch:
        return fetch_head(self._first_rows, _NAME)

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        # Results are compressed, since Spark copies them many times on their way to the driver.
        tasks = MapReduce(partial(_attempt, job), partial(_merged, merge), "zstd")
        leaves = self._frame.mapInArrow(partial(_map, tasks, self.columns), _PACKED)
        # With no number of tasks given, Spark chooses it by the size of the results.
        branches = leaves.repartition(functions.spark_partition_id() % _BRANCHES)
        root = branches.mapInArrow(partial(_reduce, tasks, sys.maxsize), _PACKED).repartition(1)
        pieces = root.mapInArrow(partial(_reduce, tasks, _MESSAGE_BYTES), _PACKED).collect()
        result = tasks.result(b"".join(row.packed for row in pieces)) if pieces else job(())
        if isinstance(result, _Failure):
            raise result.error
        return result

    def with_predictions(self, decider: Decider, kept: dict[str, str]) -> Any:
        empty = batches_of(self._first_rows(0), _NAME)
        added = from_arrow_schema(next(decider.tables(empty)).schema)
        places = [self._places[self.columns.index(name)] for name in kept]
        schema = StructType([*(self._frame.schema[place] for place in places), *added])
        predict = partial(_predict, self._ship(decider), self.columns, places)
        return self._frame.mapInArrow(predict, schema).toDF(*kept.values(), *added.names)

    def _ship(self, decider: Decider) -> bytes | str:
        """The pickled decider, or the name of the file in which the workers will find it."""
        shipped, session = pickle.dumps(decider), self._frame.sparkSession
        # Classic Spark broadcasts a large function. Spark Connect sends it in one message.
        if len(shipped) <= _MESSAGE_BYTES or not type(session).__module__.startswith(_CONNECT):
            return shipped
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"naively-{uuid.uuid4().hex}")
            path.write_bytes(shipped)
            session.addArtifact(str(path), file=True)
        return path.name

    def _first_rows(self, count: int) -> pa.Table:
        # One task stops when it has enough. A bare limit would take as many from each partition.
        return _named(self._frame.coalesce(1).limit(count).toArrow(), self.columns)


def _without_zones(frame: Any, names: list[str], schema: Schema | None) -> list[int]:
    """The places of the TIMESTAMP columns to whose times Spark gave its session's zone.

    naively takes such times as UTC. The type does not say whether they had a zone, so the frame's
    first file decides, or else the model's training data. Failing both, they had none.
    """
    places = [place for place, (_, kind) in enumerate(frame.dtypes) if kind == "timestamp"]
    zone = frame.sparkSession.conf.get(_ZONE)
    if not places or zone.removeprefix("Etc/") in ("UTC", "GMT", "Z"):
        return []
    if len(found := _zones_in_file(frame)) == 1:
        return [] if True in found else places
    if schema:
        zoned = match([c.name for c in schema.columns if c.zoned], names).values()
        return [place for place in places if names[place] not in zoned]
    warn(
        f"The times in {listed([names[place] for place in places])} are read as Spark shows them "
        f"in {zone}, since it does not record whether they had a zone.",
        f"If they had one, set {_ZONE} to UTC. If not, cast them to timestamp_ntz.",
    )
    return places


def _zones_in_file(frame: Any) -> set[bool]:
    """Whether each time at the start of the frame's first file has a zone."""
    if not (files := frame.inputFiles()):
        return set()
    path, reader = unquote(min(files)), frame.sparkSession.read
    if path.endswith(".parquet"):
        return {True for _, kind in reader.parquet(path).dtypes if kind == "timestamp"}
    return zones_in("\n".join(row.value for row in reader.text(path).take(PROBE_ROWS)))


def _named(table: Any, names: list[str]) -> Any:
    return table.select(range(len(names))).rename_columns(names)


def _read(
    names: list[str], tables: Iterable[pa.RecordBatch]
) -> Iterator[tuple[pa.RecordBatch, Iterator[Batch]]]:
    """Each table that Spark hands to a task, with its batches."""
    origin, rows = f"{_NAME}, partition {TaskContext.get().partitionId()}", 0
    for table in tables:
        yield table, batches_of(_named(table, names), origin, rows)
        rows += len(table)


class _Failure(NamedTuple):
    """A user's error as a task's result. Spark would retry a raised one, and wrap it in a trace."""

    partition: int
    error: NaivelyError


def _attempt(work: Callable[..., Folded], *arguments: object) -> Folded | _Failure:
    try:
        return work(*arguments)
    except NaivelyError as error:
        return _Failure(TaskContext.get().partitionId(), error)


def _merged(merge: Merge[Any], *results: Any) -> Any:
    """Of two errors, the one from the lower partition wins."""
    failures = [result for result in results if isinstance(result, _Failure)]
    return min(failures, key=attrgetter("partition")) if failures else _attempt(merge, *results)


def _map(
    tasks: MapReduce[Any], names: list[str], tables: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield _row(tasks.map(batch for _, batches in _read(names, tables) for batch in batches))


def _reduce(
    tasks: MapReduce[Any], size: int, tables: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The results in these rows merged, and cut into rows of `size` bytes."""
    parts = (cell.as_py() for table in tables for cell in table["packed"])
    first = list(islice(parts, 2))
    # Unpickling a large tally only to pickle it again takes seconds.
    packed = tasks.reduce(chain(first, parts)) if len(first) > 1 else b"".join(first)
    for start in range(0, len(packed), size):
        yield _row(packed[start : start + size])


def _row(packed: bytes) -> pa.RecordBatch:
    return pa.record_batch({"packed": pa.array([packed], pa.binary())})


def _predict(
    shipped: bytes | str, names: list[str], places: list[int], tables: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    if isinstance(shipped, str):
        # Not at the top, since the client-only package of Spark Connect lacks it.
        from pyspark import SparkFiles

        shipped = Path(SparkFiles.get(shipped)).read_bytes()
    for table, batches in _read(names, tables):
        added = predictions(shipped, batches)
        columns = [*table.select(places).columns, *added.columns]
        # Spark takes the columns by position.
        yield from pa.table(columns, [*map(str, range(len(columns)))]).to_batches()
