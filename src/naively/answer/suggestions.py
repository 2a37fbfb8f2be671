"""Choosing rows to label next: unsure, typical of the unsure ones, and unlike each other.

docs/methods/few-labels.md has the method.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from naively.answer.display import Block, Printable, counted, first_rows, label_array
from naively.base.errors import fold
from naively.base.options import checked_count
from naively.base.types import Floats, Ids, Offsets, Sparse
from naively.io.batch import Batch
from naively.io.cells import as_array, from_numpy
from naively.model import Model, TermTally, Tokenizer
from naively.model.tokenizer import TOKENIZER_VERSION
from naively.model.words import Words
from naively.schema import Rows
from naively.schema.inference import with_strays
from naively.training.self_training import Pool, draw_pool

# No more rows than this are scored, unless many are wanted.
_POOL_ROWS = 20_000
# Candidates for each row wanted, and how many of them come from beyond the least confident rows.
_CANDIDATES, _SURER = 15, 3
# Comparing takes quadratic memory, so rows are chosen this many at a time.
_AT_ONCE = 200
# A shorter list is the start of one this long, since few rows cannot show what is typical.
_MIN_WANTED = 20
_FEW_LABELS = 20

_WORDS = Tokenizer(version=TOKENIZER_VERSION, stem=4)
# Numbers are alike if they fall in the same one of this many quantile bins.
_BINS = 5
# The weight of a term that one row alone has. It is low, or a ticket number would hide a copy.
_UNIQUE = 1.0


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

    @property
    def form(self) -> pa.Table:
        """The rows to fill in and train on, so without the guesses, which would leak the label."""
        return self.table.drop_columns(list(self._added))

    def __len__(self) -> int:
        return len(self.positions)

    def _blocks(self) -> Iterator[Block]:
        yield first_rows(self.table)
        yield f"{len(self):,} to label next, of {counted(self.rows, 'row')} without a label."


def suggest(model: Model, batches: Iterable[Batch], top: int) -> Suggestions:
    """The `top` rows whose labels would teach the model most, the best first."""
    top = checked_count("top", top, 1)
    # The sample changes with each label learned, so that every row of a large input gets a turn.
    seed = int(model.tally.weights.sum())
    pool = draw_pool(model.schema, batches, max(_POOL_ROWS, _CANDIDATES * top), seed)
    if len(pool.positions):
        if widened := with_strays(Rows(model.schema, pool.batch)):
            model = model.replace(schema=model.schema.with_columns(widened))
        chunks = model.read([pool.batch])
        doubts = np.concatenate([_doubts(model, rows) for rows in chunks])
        unsure = np.argsort(-doubts, kind="stable")[_ranks(len(doubts), max(top, _MIN_WANTED))]
        pool = pool.take(unsure)
        pool = pool.take(_varied(model, pool, doubts[unsure], top))
    return _listed(model, pool)


def _listed(model: Model, chosen: Pool) -> Suggestions:
    batch, label = chosen.batch, model.schema.label
    posteriors = [model.posterior(rows) for rows in model.read([batch] * bool(batch.size))]
    winners = np.concatenate([np.empty(0, np.intp), *(each.winners for each in posteriors)])
    logs = np.concatenate([[], *(each.log.max(axis=1) for each in posteriors)])
    cells = {name: pc.dictionary_decode(as_array(column)) for name, column in batch.columns.items()}
    taken = {fold(name) for name in [*cells, label or ""]}

    def free(name: str) -> str:
        """The input keeps its names, so that the filled table can be learned."""
        return free(f"suggested_{name}") if name in taken else name

    added = tuple(map(free, ("position", "prediction", "probability")))
    position, prediction, probability = added
    columns = {
        position: from_numpy(chosen.positions),
        **{name: column for name, column in cells.items() if fold(name) != fold(label or "")},
        prediction: label_array(model.labels.labels).take(from_numpy(winners)),
        probability: from_numpy(np.exp(logs)),
        **({label: pa.nulls(batch.size, pa.string())} if label else {}),
    }
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return Suggestions(chosen.positions.tolist(), table, chosen.total, added)


def _doubts(model: Model, rows: Rows) -> Floats:
    """1 - the gap between the two largest probabilities, or 1 where the model knows nothing."""
    posterior = model.posterior(rows)
    is_informed = posterior.known & ~posterior.impossible & (len(model.classes) > 1)
    doubts = np.where(is_informed, model.target.doubts(posterior), 1)
    # After few labels, a text of new words may be of a new class, however sure the model is.
    untrained = _FEW_LABELS / (_FEW_LABELS + model.tally.total)
    for words in Words.among(model.tally.plan)[:1]:
        novelty = words.novelty(model.tally[words], rows, np.zeros(rows.size), 1)
        if novelty is not None:
            doubts += (1 - doubts) * untrained * np.nan_to_num(novelty) ** 2
    return doubts


def _ranks(size: int, top: int) -> Offsets:
    """The ranks of the least sure rows, and of a few others, in case those are all alike."""
    if size <= _CANDIDATES * top:
        return np.arange(size)
    least = (_CANDIDATES - _SURER) * top
    others = np.geomspace(least, size - 1, _SURER * top).astype(np.int64)
    return np.union1d(np.arange(least), others)


def _varied(model: Model, pool: Pool, doubts: Floats, top: int) -> Offsets:
    """The positions in the pool of the rows to label. The least sure rows come first in it."""
    vectors = _content(Rows(model.schema, pool.batch))
    chosen, left = np.empty(0, np.int64), np.arange(len(doubts))
    while wanted := min(top - len(chosen), len(left), _AT_ONCE):
        near, earlier = left[: _CANDIDATES * _AT_ONCE], chosen[-_AT_ONCE:]
        rows = np.append(near, earlier)
        # Rows are alike if they share content, and also the classes that they may belong to.
        posterior = model.posterior(Rows(model.schema, pool.batch.take(rows)))
        roots = np.exp(posterior.log / 2)
        alike = (vectors[rows] @ vectors[near].T).toarray()
        alike *= roots @ roots[: len(near)].T
        covered = alike[len(near) :].max(axis=0, initial=0)
        picks = _cover(alike[: len(near)], covered, doubts[near], pool.copies[near], wanted)
        chosen, left = np.append(chosen, near[picks]), np.delete(left, picks)
    return chosen


def _cover(
    alike: Floats, covered: Floats, doubts: Floats, copies: Offsets, count: int
) -> list[int]:
    """Greedy facility location: each pick covers the most uncertainty that is not yet covered."""
    weights, picks = doubts * copies, list[int]()
    # Lazy greedy: gains only fall, so a stale one is an upper bound, and only the best is updated.
    gains = doubts * (alike @ weights)
    while len(picks) < count:
        best = int(gains.argmax())
        gains[best] = doubts[best] * ((alike[best] - covered).clip(0) @ weights)
        if gains[best] >= gains.max():
            picks.append(best)
            covered, gains[best] = np.maximum(covered, alike[best]), -1
    return picks


def _content(rows: Rows) -> sparse.csr_array:
    """TF-IDF over each row's words, stems and cells, so that a product is a cosine similarity."""
    blocks = [sparse.csr_array((rows.size, 1))]
    for terms, offsets in _terms(rows):
        _, columns, counts = np.unique(terms, return_inverse=True, return_counts=True)
        weights = np.where(counts > 1, 1 + np.log(rows.size / counts), _UNIQUE)[columns]
        blocks.append(sparse.csr_array((weights, columns, offsets), (rows.size, len(counts))))
    matrix = sparse.hstack(blocks, "csr")
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return sparse.csr_array(matrix.multiply(1 / lengths.clip(1e-300)[:, None]))


def _terms(rows: Rows) -> Iterator[tuple[Ids | Offsets, Offsets]]:
    """For each column, the numbers of its terms or values, and where each row's start."""
    schema, one_each = rows.schema, np.arange(rows.size + 1)
    for texts in map(rows.texts, schema.names("text")):
        tally = TermTally.of(_WORDS, texts)
        words, _ = tally.encode(_WORDS, texts, presence=True)
        yield words.indices, words.offsets
    for name in schema.names("category"):
        yield rows.categories(name).codes, one_each
    for name in (*schema.names("number"), *schema.names("date"), *schema.names("binary")):
        numbers = rows.numbers(name)
        bins = np.searchsorted(np.sort(numbers), numbers) * _BINS // rows.size
        yield np.where(np.isnan(numbers), -1, bins), one_each
    if schema.names("counts"):
        bag = Sparse.of(rows.bag())
        bag = bag.where(bag.values > 0)
        yield bag.indices, bag.offsets
