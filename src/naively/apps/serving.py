"""The endpoints of `naively serve`, and the model that they answer with, which follows its file."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta
from starlette.concurrency import run_in_threadpool

from naively.answer.decisions import Decider
from naively.answer.display import counted
from naively.answer.explanation import Explanation
from naively.apps.server import Endpoint, describe, refuse_if_stopping
from naively.assess.summary import Summary
from naively.base.errors import NaivelyError, collected_warnings, match, shown, suggestion, warn
from naively.base.limits import MAX_REPLY_VALUES
from naively.base.options import Label, PriorRule
from naively.base.types import Record
from naively.classifier import NaiveBayes, model_of, rewriting
from naively.export.report.markup import class_names, joined
from naively.export.report.what_if import row_form
from naively.inputs import reads_mail, rows_for
from naively.io.cells import spell
from naively.model import Model, storage
from naively.schema import Rows

Row: TypeAlias = dict[str, Any] | str
_Records: TypeAlias = list[dict[str, Any]]
_ROWS = "Objects of column names and values; or texts, if the model has one text column."
_FewRows: TypeAlias = Annotated[list[Row], Meta(max_length=100, description=_ROWS)]
_Rows: TypeAlias = Annotated[list[Row], Meta(max_length=10_000, description=_ROWS)]
_LABELS = "Without these, each row has its label in the model's label column."
_Labels: TypeAlias = Annotated[list[Any] | None, Meta(description=_LABELS)]
_Weights: TypeAlias = list[float] | None


class PredictBody(Record, forbid_unknown_fields=True):
    """Rows to predict, and the options of `decide`."""

    rows: _Rows
    min_probability: float | None = None
    min_familiarity: float | None = None
    precision: float | None = None
    recall: float | None = None
    positive: Label | None = None
    # Never a path, which would let a client read the server's files.
    costs: dict[str, dict[str, float]] | None = None
    prior: PriorRule | dict[str, float] | None = None
    top: int | None = None
    explain: int | None = None
    proba: bool = False
    keep: str | list[str] | None = None


class RowsReply(Record):
    """One object for each row, in order; the id of the model that answered; and any warnings."""

    rows: list[dict[str, Any]]
    model: str
    warnings: list[str] = []


class HealthReply(Record):
    """`problem` says why the model's file is not the model in use, or is null."""

    status: str
    problem: str | None
    model: str


class ModelFile:
    """A model that is replaced whole, and never changed, so a request sees one model throughout."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen = self._signature()
        self._model = self._read()
        self._loading = asyncio.Lock()
        # Why the file is not the model in use, if it is not.
        self.problem: str | None = None
        self._retry_at = math.inf

    async def current(self) -> Model:
        """The file's model, or the last good one. A request that finds a new file waits for it."""
        async with self._loading:
            if self._signature() != self._seen or time.monotonic() > self._retry_at:
                await asyncio.to_thread(self._reload)
        return self._model

    def _reload(self) -> None:
        # Taken before the read, so that a change during it is noticed by the next request.
        signature, began = self._signature(), time.monotonic()
        try:
            self._model, self.problem, self._retry_at = self._read(), None, math.inf
            _decider.cache_clear()
        except (NaivelyError, OSError, MemoryError) as error:
            if (problem := str(error) or "There is too little memory.") != self.problem:
                warn(problem, "The server keeps the model that it had.")
            # The fault may be transient, so retry, but spend at most a tenth of the time on it.
            self.problem, self._retry_at = problem, began + 10 * (time.monotonic() - began)
        self._seen = signature

    def _read(self) -> Model:
        # Read whole, since `cp` overwrites a file in place.
        try:
            model = storage.from_bytes(self.path.read_bytes(), str(self.path))
        except OSError as error:
            raise storage.inaccessible(self.path, "read", error.strerror) from error
        # An encoder is loaded for the first text, and may be absent from this machine.
        model.posterior(model.read_one(dict.fromkeys(model.schema.names("text"), "text")))
        return model

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


# A request is scored on a thread, so that it holds up no others, if its bytes plus its rows times
# the classes come to more than this.
_INLINE_SIZE = 2**14
# For each kind of column, the types of cell that are read the same whatever is beside them.
_SELF_EVIDENT: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "category": (str,),
    "number": (int, float),
    "counts": (int, float),
    "binary": (bool, int),
}


class PredictionService:
    def __init__(self, file: ModelFile, *, learn: bool) -> None:
        self._file = file
        # For each decider, the rows that came in this turn of the event loop, and their answers.
        self._waiting: dict[Decider, tuple[list[Row], asyncio.Task[_Records | None]]] = {}
        # Corrections queue here, and not for the file's lock, where each would hold a thread.
        self._updating = asyncio.Lock()
        self.endpoints = {
            "/predict": Endpoint(self.predict, PredictBody, RowsReply),
            "/explain": Endpoint(self.explain, gives=RowsReply),
            "/model": Endpoint(self.model),
            "/health": Endpoint(self.health, gives=HealthReply),
            "/openapi.json": Endpoint(self.openapi),
            "/form": Endpoint(self.form),
        }
        if learn:
            self.endpoints["/learn"] = Endpoint(self.learn, writes=True)
            self.endpoints["/forget"] = Endpoint(self.forget, writes=True)

    async def predict(self, rows: list[Row], **options: Any) -> object:
        """Predict each row. The answers have the columns of `decide`."""
        model = await self._file.current()
        decider, classes = _decider(model, msgspec.json.encode(options)), len(model.labels)
        rows = _checked(model, rows, decider.keep)
        _check_reply(len(rows), decider.width)
        # A kept column takes its type from all the rows of a batch, so it is not shared.
        if decider.keep or len(msgspec.json.encode(rows)) + len(rows) * classes > _INLINE_SIZE:
            found = await run_in_threadpool(_predictions, model, decider, rows)
        elif rows and all(_is_self_evident(model, row) for row in rows):
            found = await self._predict_together(model, decider, rows)
        else:
            found = _predictions(model, decider, rows)
        return {"rows": found, "model": model.id}

    async def explain(
        self, rows: _FewRows, exact: bool = False, positive: Label | None = None
    ) -> object:
        """Explain each row, as `naively explain --json` does. `exact` gives fractions."""
        model = await self._file.current()
        # Each class has three probabilities, and a factor for each word, of about six bytes.
        words = len(msgspec.json.encode(rows)) // (6 * len(rows) or 1)
        _check_reply(len(rows), len(model.labels) * (3 + words))
        why = partial(Explanation, model, exact=exact, positive=positive)
        found = (why(row).to_dict() for row in _one_by_one(model, _checked(model, rows)))
        return {"rows": await run_in_threadpool(list, found), "model": model.id}

    async def model(self) -> object:
        """Describe the model, as `naively show --json` does."""
        return (await run_in_threadpool(Summary, await self._file.current())).to_dict()

    async def health(self) -> object:
        """Say that a model is loaded."""
        model = await self._file.current()
        return HealthReply("ok", self._file.problem, model.id)

    async def openapi(self) -> object:
        """Give this description."""
        return describe({path: each for path, each in self.endpoints.items() if path != "/form"})

    async def form(self) -> object:
        """Give the front page its form, which holds values of the training data."""
        model = await self._file.current()
        html = await run_in_threadpool(joined, row_form(model, class_names(model)))
        return {"html": str(html), "columns": [f"p_{label}" for label in model.labels]}

    async def learn(self, rows: _Rows, labels: _Labels = None, weights: _Weights = None) -> object:
        """Add labelled rows to the model's file, and give the weight of each class."""
        return await self._update(NaiveBayes.partial_fit, rows, labels, weights)

    async def forget(self, rows: _Rows, labels: _Labels = None, weights: _Weights = None) -> object:
        """Remove learned rows from the model's file, and give the weight of each class."""
        return await self._update(NaiveBayes.forget, rows, labels, weights)

    async def _predict_together(self, model: Model, decider: Decider, rows: list[Row]) -> _Records:
        """Join the requests of one turn of the event loop, so that none waits for more."""

        async def predict_all() -> _Records | None:
            shared, _ = self._waiting.pop(decider)
            with suppress(Exception), collected_warnings() as warned:
                found = _predictions(model, decider, shared)
                return None if warned else found
            return None

        if decider not in self._waiting:
            self._waiting[decider] = [], asyncio.create_task(predict_all())
        shared, answers = self._waiting[decider]
        own = slice(len(shared), len(shared) + len(rows))
        shared += rows
        # After an error or a warning each request runs alone, so that only the faulty one gets it.
        found = await answers
        return _predictions(model, decider, rows) if found is None else found[own]

    async def _update(
        self, method: Callable[..., object], rows: list[Row], labels: _Labels, weights: _Weights
    ) -> object:
        def change() -> Model:
            with rewriting(self._file.path, n_jobs=1, waiting=refuse_if_stopping) as classifier:
                checked = _checked(model_of(classifier), rows)
                _check_labels(model_of(classifier), checked, labels, weights)
                method(classifier, checked, labels, sample_weight=weights)
            return model_of(classifier)

        async with self._updating:
            model = await asyncio.to_thread(change)
        classes = dict(zip(map(spell, model.labels), model.tally.weights.tolist(), strict=False))
        return {"classes": classes, "model": model.id}


@lru_cache(maxsize=32)
def _decider(model: Model, options: bytes) -> Decider:
    return Decider(model, **msgspec.json.decode(options))


def _check_reply(rows: int, each: int) -> None:
    if each and rows > (most := MAX_REPLY_VALUES // each):
        raise NaivelyError(
            f"The reply would have {rows * each:,} values, and the limit is {MAX_REPLY_VALUES:,}.",
            f"Send at most {counted(most, 'row')} at a time." if most else "Send a shorter row.",
        )


def _predictions(model: Model, decider: Decider, rows: list[Row]) -> _Records:
    table = decider.decide(rows_for(model, rows).batches()).table
    # In slices, since other requests wait while one is converted.
    slices = table.to_batches(1 + _INLINE_SIZE // table.num_columns)
    return [row for part in slices for row in part.to_pylist()]


def _one_by_one(model: Model, rows: list[Row]) -> Iterator[Rows]:
    """The rows as /predict reads them, so that an error has its row's number."""
    for batch in rows_for(model, rows).batches() if rows else ():
        yield from (Rows(model.schema, batch.slice(at, at + 1)) for at in range(batch.size))


def _check_labels(model: Model, rows: list[Row], labels: _Labels, weights: _Weights) -> None:
    """Training skips a row without a label, which a client would take for success."""
    for key, values in ("labels", labels), ("weights", weights):
        if values is not None and len(values) != len(rows):
            cause = f'"{key}" has {counted(len(values), "value")} for {counted(len(rows), "row")}.'
            raise NaivelyError(cause, "Send one for each row.")
    column = model.schema.label
    is_skipped = cache(lambda label: not model.target.partition_of([label], model.schema))
    own = (row.get(column) if column and isinstance(row, dict) else None for row in rows)
    for number, label in enumerate(labels or own, 1):
        if label is None or (isinstance(label, str | int | float) and is_skipped(label)):
            key = f", or give each row the key {shown(column)}" if column else ""
            raise NaivelyError(f"Row {number} has no label.", f'Send "labels"{key}.')


def _is_self_evident(model: Model, row: Row) -> bool:
    """Whether a row may share a batch with the rows of other requests.

    Other cells are read in the light of their column: beside "2,5", the text "1,234" is 1.234.
    """
    if isinstance(row, str) or model.schema.matrix_width is not None:
        return False
    columns = model.schema.by_name
    return all(
        cell is None or type(cell) in _SELF_EVIDENT.get(columns[name].kind, ())
        for name, cell in row.items()
        if name in columns and columns[name].kind != "ignore"
    )


def _checked(model: Model, rows: list[Row], keep: Sequence[str] = ()) -> list[Row]:
    """The rows with their keys spelt as the model's columns are, and without any other key.

    Such a key is refused in a row that also lacks a column, since it is then likely misspelt.
    A string is the cell of the model's one text column.
    """
    schema = model.schema
    if schema.matrix_width is not None:
        return rows
    known = {*schema.by_name, *filter(None, (schema.label, schema.weight))}
    texts, result = schema.names("text"), list[Row]()
    for number, row in enumerate(rows, 1):
        if isinstance(row, str) and len(texts) == 1 and not reads_mail(model):
            row = {texts[0]: row}
        elif isinstance(row, dict) and not known.issuperset(row):
            keys = match(keep, row) | match(known, row)
            taken = set(keys.values())
            unknown = [key for key in row if key not in taken]
            if unknown and (absent := [name for name in schema.used if name not in keys]):
                cause = f"Row {number}: the model has no column {shown(unknown[0])}."
                raise NaivelyError(cause, suggestion(unknown[0], absent))
            row = {name: row[key] for name, key in keys.items()}
        result.append(row)
    return result
