"""The result of `suggest`: the rows to label next, as a table to fill in."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from naively.display.blocks import Block, Printable
from naively.display.formatting import counted
from naively.display.result_tables import first_rows, label_array
from naively.model import Model
from naively.names import fold
from naively.sources.buffers import from_numpy
from naively.sources.cells import as_array
from naively.training.pool import Pool
from naively.writers.json_writer import as_json

_ADDED = ("position", "prediction", "probability")


@dataclass(frozen=True, repr=False)
class Suggestions(Printable):
    """What `NaiveBayes.suggest` returns: the rows to label next, the most useful first.

    `positions` count from 0 in the input, of which `rows` had no label. `table` has each row's
    position, its cells, the model's `prediction` and `probability`, and an empty label column.
    """

    positions: list[int]
    table: pa.Table
    rows: int
    # The names of the columns that the input did not have, apart from the label.
    _added: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        table = json.loads(as_json(self.table.to_pylist()))
        return {"positions": self.positions, "table": table, "rows": self.rows}

    def __len__(self) -> int:
        return len(self.positions)

    def _blocks(self) -> Iterator[Block]:
        yield first_rows(self.table)
        yield f"{len(self):,} to label next, of {counted(self.rows, 'row')} without a label."


def form_of(found: Suggestions) -> pa.RecordBatch:
    """The rows to fill in and then train on, so without the guesses, which would leak the label."""
    table = found.table.drop_columns(list(found._added))
    columns = [column.combine_chunks() for column in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def suggestions_of(model: Model, chosen: Pool, threads: int) -> Suggestions:
    batch, label = chosen.batch, model.schema.label
    posteriors = [model.posterior(rows, threads) for rows in model.read([batch] * bool(batch.size))]
    winners = np.concatenate([np.empty(0, np.intp), *(each.winners for each in posteriors)])
    logs = np.concatenate([[], *(each.log.max(axis=1) for each in posteriors)])
    cells = {name: _decoded(as_array(column)) for name, column in batch.columns.items()}
    taken = {fold(name) for name in [*cells, label or ""]}

    def free(name: str) -> str:
        """The input keeps its names, so that the filled table can be learned."""
        return free(f"suggested_{name}") if name in taken else name

    position, prediction, probability = added = tuple(map(free, _ADDED))
    columns = {
        position: from_numpy(chosen.positions),
        **{name: column for name, column in cells.items() if fold(name) != fold(label or "")},
        prediction: label_array(model.labels.labels).take(from_numpy(winners)),
        probability: from_numpy(np.exp(logs)),
        **({label: pa.nulls(batch.size, pa.string())} if label else {}),
    }
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return Suggestions(chosen.positions.tolist(), table, chosen.total, added)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
