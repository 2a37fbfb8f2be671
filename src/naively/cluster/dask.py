"""Dask: a DataFrame to train on or to predict, and files that a cluster's workers read."""

import asyncio
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from dask._collections import new_collection
from dask.dataframe.dispatch import concat, make_meta
from dask.delayed import delayed

from naively.answer.decisions import Decider
from naively.base.errors import Message, NaivelyError, collected_warnings, invalid, warn
from naively.base.options import FilePath
from naively.cluster.frames import PROBE_ROWS, MapReduce, batches_of, fetch_head, predictions
from naively.io.batch import Batch, Source
from naively.io.cells import is_nested
from naively.io.files import Files
from naively.io.opened import STANDARD_INPUT
from naively.io.values import to_cells
from naively.model import Model, target_of
from naively.schema import Schema
from naively.training.data import Folded, Job, Local, Merge, Task
from naively.training.pipeline import train

_FAN_IN = 8
_CONNECT_SECONDS = 5
_NAME = "the Dask DataFrame"
# A prediction can be withheld, and NumPy's integers and booleans cannot be null.
_DTYPES = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("pyarrow"),
}


def fold(
    job: Job[Folded],
    merge: Merge[Folded],
    read: Callable[[int, Any], Iterable[Batch]],
    shards: Sequence[Any],
    client: Any = None,
) -> Folded:
    """Run the job on `read(number, shard)` for each shard, and merge the results in order."""
    tasks = MapReduce(job, merge)
    leaf = delayed(lambda *shard: tasks.map(read(*shard)))
    root = _tree(tasks.reduce, [leaf(*shard) for shard in enumerate(shards)])
    return tasks.result(root.compute(scheduler=client))


def _tree(combine: Callable[[list[Any]], object], level: list[Any]) -> Any:
    """A task that combines the results of these tasks, a few at a time."""
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [delayed(combine)(group) if len(group) > 1 else group[0] for group in groups]
    return level[0]


class DaskFrame:
    """Each partition is a shard. It runs on whichever scheduler Dask is set to use."""

    name = _NAME
    repeatable = True

    def __init__(self, frame: Any, schema: Schema | None) -> None:
        # Keeping lists means computing the first rows, to see which columns hold them.
        reads_lists = schema is None or bool(target_of(schema).keep or schema.names("vector"))
        self._frame = _with_lists(frame) if reads_lists else frame
        has_objects = self._frame._name != frame._name or "object" in map(str, frame.dtypes)
        self._may_hold_lists = reads_lists and has_objects
        self.columns = [str(name) for name in frame.columns]

    def head(self) -> Batch:
        return fetch_head(partial(_first_rows, self._frame.to_delayed()), _NAME)

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        return fold(job, merge, _read, self._frame.to_delayed())

    def with_predictions(self, decider: Decider, kept: dict[str, str]) -> Any:
        empty = make_meta(self._frame)  # type: ignore[no-untyped-call]
        table = pa.Table.from_batches(decider.tables(batches_of(empty, _NAME)))
        # As a task of its own, the model goes to each worker once.
        shipped = delayed(pickle.dumps(decider), traverse=False)
        # Dask saves a column in the type that `meta` declares. The partitions keep Python lists,
        # since pandas cannot read back a file that it wrote from Arrow lists.
        meta = _side_by_side(empty, kept, table)
        lists = {kept[name]: kind for name, kind in self._list_types().items() if name in kept}
        lists |= {new.name: new.type for new in table.schema if pa.types.is_nested(new.type)}
        for name, kind in lists.items():
            meta[name] = pd.array([], pd.ArrowDtype(kind))
        return self._frame.map_partitions(partial(_predict, kept), shipped, meta=meta)

    def _list_types(self) -> dict[str, pa.DataType]:
        """The type of each column that holds lists in the first rows."""
        if not self._may_hold_lists:
            return {}
        rows = _first_rows(self._frame.to_delayed(), PROBE_ROWS)
        cells = {str(name): to_cells(rows[name]) for name in rows}
        return {n: c.type for n, c in cells.items() if isinstance(c, pa.LargeListArray)}


def _with_lists(frame: Any) -> Any:
    """The frame with the lists and arrays that Dask would turn into their printed form.

    Dask converts every column of objects to strings, and NumPy prints only six numbers of a long
    vector. Each such step of the frame's plan is replaced by one that leaves lists as they are.
    """
    plan = frame.expr
    for step in frame.expr.walk():
        if type(step).__name__ == "ArrowStringConversion":
            raw = step.frame
        elif type(step).__name__.startswith("FromPandas"):
            raw = step.substitute_parameters({"pyarrow_strings_enabled": False})
        else:
            continue
        source = new_collection(raw)  # type: ignore[no-untyped-call]
        if raw._name != step._name and source.ndim == 2 and "object" in map(str, source.dtypes):
            convert = partial(_converted, dict(step._meta.dtypes))
            mended = source.map_partitions(convert, meta=step._meta, enforce_metadata=False)
            plan = plan.substitute(step, mended.expr)
    return new_collection(plan)  # type: ignore[no-untyped-call]


def _converted(types: dict[Any, Any], rows: pd.DataFrame) -> pd.DataFrame:
    """The rows in these types, apart from columns of lists."""
    flat = [name for name in rows if not is_nested(to_cells(rows[name].dropna().iloc[:1].tolist()))]
    return rows.astype({name: types[name] for name in flat})


def _first_rows(partitions: list[Any], count: int) -> pd.DataFrame:
    """The first `count` rows. Each round reads four times as many partitions, until it has them."""
    join, rows, start = partial(_concatenated, count), list[pd.DataFrame](), 0
    while start < len(partitions) and sum(map(len, rows)) < count:
        heads = [partition.head(count) for partition in partitions[start : 4 * start + 1]]
        rows.append(_tree(join, heads).compute())
        start += len(heads)
    return join(rows)


def _concatenated(count: int, parts: list[pd.DataFrame]) -> pd.DataFrame:
    # Dask's concat keeps a column categorical when its parts have different categories.
    rows = concat([part for part in parts if len(part)] or [parts[0]])  # type: ignore[no-untyped-call]
    return rows.take(range(min(count, len(rows))))


def _read(number: int, rows: pd.DataFrame) -> Iterable[Batch]:
    return batches_of(rows, f"{_NAME}, partition {number}") if len(rows) else ()


def _predict(
    kept: dict[str, str],
    rows: pd.DataFrame,
    shipped: bytes,
    partition_info: dict[str, Any] | None = None,
) -> pd.DataFrame:
    origin = f"{_NAME}, partition {partition_info['number']}" if partition_info else _NAME
    return _side_by_side(rows, kept, predictions(shipped, batches_of(rows, origin)))


def _side_by_side(rows: pd.DataFrame, kept: dict[str, str], table: pa.Table) -> pd.DataFrame:
    own = {str(name): name for name in rows.columns}
    renamed = {own[old]: new for old, new in kept.items() if old != new}
    added = table.to_pandas(types_mapper=_DTYPES.get)
    left = rows[[own[name] for name in kept]].rename(columns=renamed)
    # By position, since an index may repeat.
    return pd.concat([left.reset_index(drop=True), added], axis=1).set_axis(rows.index)


def anchored(paths: Sequence[FilePath]) -> list[FilePath]:
    """The paths made absolute, since a worker has another working directory."""
    return [path if path == STANDARD_INPUT else Path(path).absolute() for path in paths]


def train_on_cluster(files: Source, task: Task, address: str) -> Model:
    """Train through the scheduler at `address`, whose workers see the files at the same paths."""
    if not isinstance(files, Files):
        raise NaivelyError(
            Message("{scheduler} applies to files, and this data is not one."),
            "Leave it out: a Dask DataFrame runs on the current dask.distributed.Client.",
        )
    if not files.repeatable:
        fix = Message("Give files, or leave out {scheduler}.")
        raise NaivelyError("The workers of a cluster cannot read a pipe.", fix)
    with _connect(address) as client:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers yet.", "Waiting for one.")
        with collected_warnings():
            return train(_DistributedFiles(files, client), task)


def _connect(address: str) -> Any:
    # Not at the top, since a DataFrame needs no scheduler.
    from distributed import Client

    if not isinstance(address, str) or not address.strip():
        raise invalid("scheduler", address, "Give an address such as tcp://HOST:8786.")
    try:
        # In a thread of its own, since a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _ping(address)).result()
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        cause = "nothing answers as one" if isinstance(error, OSError) else error
        raise NaivelyError(
            f"Cannot reach a Dask scheduler at {address!r}: {cause}.",
            "Give the address that 'dask scheduler' prints, such as tcp://HOST:8786.",
        ) from error


async def _ping(address: str) -> None:
    """Raise unless Dask answers in time. A Client waits for ever on a port that stays silent."""
    from distributed import Security, rpc

    security = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    scheduler = rpc(address, connection_args=security)  # type: ignore[no-untyped-call]
    async with asyncio.timeout(_CONNECT_SECONDS), scheduler:
        await scheduler.identity()


class _DistributedFiles:
    """Each file is a shard. Column kinds are inferred on this machine."""

    def __init__(self, files: Files, client: Any) -> None:
        self._files, self._client = files, client
        self.name, self.repeatable, self.head = files.name, True, Local(files).head

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        return fold(job, merge, _read_file, [*self._files.parts()], self._client)


def _read_file(_: int, file: Files) -> Iterator[Batch]:
    if not Path(file.name).exists():
        fix = "Put the files where every worker sees them under the same path."
        raise NaivelyError(f"A worker has no file {file.name!r}.", fix)
    return file.batches()
