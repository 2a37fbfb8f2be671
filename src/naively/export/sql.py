"""A model of categories and numbers as one SELECT that scores a table in the database.

Each row gets one score for each class `n`. A score of NULL stands for likelihood 0: like minus
infinity, which SQL lacks, it survives every sum and is never the largest.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from naively.base.errors import Either, NaivelyError, fold
from naively.base.types import Floats, Ids
from naively.export import refuse_kinds, tables_for, too_large
from naively.export.dialects import DIALECTS, Cell, Dialect, identifier, reading_steps
from naively.model import Model
from naively.model.shapes import Axis, Lookup, Multivariate, Normal, Shape, Votes
from naively.model.target import TIE
from naively.model.trees import EMPTY, FIRST, LEAF, SHARE_SMOOTHING, Forest

# Values × classes: about 30 MB of SQL.
_MAX_NUMBERS = 1_000_000
# PostgreSQL raises an error on underflow, so exponents and z-scores are kept above these.
_MIN_EXPONENT = -700
_MIN_Z = 1e-100
# For the same reason, smaller coefficients are written as 0.
_NEGLIGIBLE = 1e-50
# A long sum is a deep expression, and SQLite and DuckDB stop at a depth of 1,000.
_TERMS_AT_ONCE = 50
_ALL_CLASSES = -1

# Two expressions: the log evidence for class `n`, and 1 if the row has any or else 0.
_Evidence: TypeAlias = tuple[str, str]


def to_sql(model: Model, dialect: str, table: str) -> str:
    """A query that gives the columns of `table`, then `prediction` and `probability`.

    A dot in `table` separates the name of a schema from that of the table.
    """
    model.target.require_one_label(Either("to_sql", "--sql"))
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise NaivelyError(f"The dialect is {dialect!r}.", f"Use one of: {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not all(table.split(".")):
        raise NaivelyError(f"The table is {table!r}.", "Give its name, as orders or shop.orders.")
    shapes = _shapes(model)
    query = _Query(model, DIALECTS[dialect], [axis for shape in shapes for axis in shape.axes])
    evidence = [_WRITERS[type(shape)](shape, query) for shape in shapes]
    return query.select(evidence, ".".join(map(identifier, table.split("."))))


def _shapes(model: Model) -> list[Shape]:
    refuse_kinds(model, "SQL", {"text": "category", "counts": "number", "vector": "ignore"})
    shapes, numbers = [], 0
    for shape in tables_for(model, "SQL"):
        assert isinstance(shape, Shape), "terms come only from the kinds that were refused"
        shapes.append(shape)
        numbers += shape.size if isinstance(shape, Multivariate | Votes) else shape.counts.size
        if numbers > _MAX_NUMBERS:
            raise too_large(f"The query would hold more than {_MAX_NUMBERS:,} numbers.")
    return shapes


class _Query:
    """The steps of a query so far, and look-ups by a row's cells and the class number `n`."""

    def __init__(self, model: Model, dialect: Dialect, axes: Sequence[Axis]) -> None:
        self._model, self.dialect = model, dialect
        self.cells: dict[str, Cell] = {}
        for axis in axes:
            column, x = model.schema.by_name[axis.column], f"x{len(self.cells) + 1}"
            cell = Cell(column, x, [], model.schema.missing, dialect)
            self.cells.setdefault(axis.column, cell).axes.append(axis)
        # Classes are numbered in the order in which they win a tie.
        self.order = sorted(range(len(model.classes)), key=lambda number: number != model.tie)
        numbers = ", ".join(f"({n})" for n in range(len(self.order)))
        self.steps = reading_steps(self.cells.values(), dialect)
        self.steps["classes(n)"] = f"SELECT * FROM (VALUES {numbers}) AS numbers"
        # The steps that have a row for each class, which the evidence refers to.
        self.joined: list[str] = []

    def by_class(self, numbers: Floats) -> str:
        return self.dialect.element(numbers[self.order], "n")

    def line(self, axes: Sequence[Axis], slots: Ids) -> str:
        """The row's line of `slots`, from 1, or 0 if it has none. Found by a mixed-radix key."""
        key, keys = "CAST(0 AS BIGINT)", np.zeros(len(slots), np.int64)
        for axis, digits in zip(axes, slots.T + 1, strict=True):
            # Slots past the last that is listed share one digit. An unknown value has none.
            base = int(digits.max()) + 2
            key = f"({key} * {base} + {self.cells[axis.column].digit(axis, base - 1)})"
            keys = keys * base + digits
        return f"coalesce({self.dialect.position(keys, key)}, 0)"

    def select(self, evidence: list[_Evidence], table: str) -> str:
        """The whole query."""
        dialect, model = self.dialect, self._model
        terms = [self.by_class(model.log_prior), *(log for log, _ in evidence)]
        if model.offsets.any():
            known = _summed(["0", *(flag for _, flag in evidence)])
            terms.append(f"{self.by_class(model.offsets)} * {dialect.least}(1, {known})")
        # DuckDB searches a sum for repeated parts, which is slow, but not inside a CASE.
        score = f"CASE WHEN n >= 0 THEN\n  {_summed(terms)}\nEND"
        joins = "".join(f" JOIN {name} USING (n)" for name in self.joined)
        steps = self.steps | {
            "scores": f"SELECT n, {score} AS score\nFROM cells CROSS JOIN classes{joins}",
            "ranked": "SELECT n, score - max(score) OVER () AS gap FROM scores",
        }
        written = ",\n".join(f"{name} {dialect.step.format(x=sql)}" for name, sql in steps.items())
        # If every class has likelihood 0, those that the prior allows tie.
        allowed = [n for n, number in enumerate(self.order) if model.prior[number] > 0]
        total = f"sum(CASE WHEN gap > {_MIN_EXPONENT} THEN exp(gap) END)"
        source = dialect.lateral_join.format(
            t=f"{table} AS t",
            steps=f"WITH {written}",
            winner=f"coalesce(min(CASE WHEN gap >= {dialect.real(-TIE)} THEN n END), {allowed[0]})",
            probability=f"1 / coalesce({total}, {len(allowed)}.0)",
        )
        label = dialect.pick(dialect.winner, self._labels())
        return (
            f"SELECT\n  t.*,\n  {label} AS {self._unused('prediction')},\n"
            f"  {dialect.probability} AS {self._unused('probability')}\nFROM {source}"
        )

    def _unused(self, name: str) -> str:
        """A name for an added column that no column of the training data has."""
        schema = self._model.schema
        taken = {fold(each) for each in (*schema.by_name, schema.label, schema.weight) if each}
        while name in taken:
            name = f"model_{name}"
        return name

    def _labels(self) -> list[str]:
        """The labels as literals of one type, which is text if they have several."""
        labels = [self._model.classes[number] for number in self.order]
        kinds = set(map(type, labels))
        if kinds in ({bool}, {int}):
            return [str(label).upper() for label in labels]
        if kinds <= {int, float}:
            return [f"CAST('{label}' AS {self.dialect.double})" for label in labels]
        return [self.dialect.string(str(label)) for label in labels]


def _summed(terms: list[str]) -> str:
    while len(terms) > _TERMS_AT_ONCE:
        starts = range(0, len(terms), _TERMS_AT_ONCE)
        terms = [f"({_summed(terms[start : start + _TERMS_AT_ONCE])})" for start in starts]
    return "\n  + ".join(terms)


def _lookup(shape: Lookup, query: _Query) -> _Evidence:
    line, classes = query.line(shape.axes, shape.slots), len(query.order)
    log = np.append(np.zeros(classes), shape.log[:, query.order])
    known = f"{query.dialect.least}(1, {line})"
    return query.dialect.element(log, f"{line} * {classes} + n"), known


def _density(shape: Normal, query: _Query) -> _Evidence:
    dialect, real, x = query.dialect, query.dialect.real, query.cells[shape.column].x
    mean, sd = query.by_class(shape.means), query.by_class(shape.deviations)
    distance = f"abs({dialect.clipped(x, shape.low, shape.high)} - {mean})"
    distance = f"{dialect.greatest}({distance}, {real(shape.deviations.min() * _MIN_Z)})"
    log = f"{real(-shape.weight)} * (ln({sd}) + power({distance} / {sd}, 2) / 2)"
    if_empty = f"CASE WHEN {x} IS NULL THEN 0 ELSE"
    return f"{if_empty} {log} END", f"{if_empty} 1 END"


def _distances(shape: Multivariate, query: _Query) -> _Evidence:
    """Its steps end in a table of `n`, the distance, and the share of cells that are filled.

    The coefficients are rows of a table, so that expressions do not grow with the columns' square.
    """
    dialect, real, grid = query.dialect, query.dialect.real, shape.grid
    k, places, rounded, filled = len(query.joined), range(len(shape.columns)), [], []
    for j, low, high, step in zip(places, *grid.bounds, strict=True):
        x = query.cells[shape.columns[j]].x
        z = f"floor(({dialect.clipped(x, low, high)} - {real(low)}) / {real(step)} + 0.5)"
        rounded.append(f"\n  CASE WHEN {x} IS NOT NULL THEN {z} - {grid.middle} END AS z{j}")
        pairs = grid.surrogates[j] if grid.surrogates else ()
        guesses = "".join(f"floor({real(slope)} * z{other} + 0.5), " for other, slope in pairs)
        filled.append(f"\n  coalesce(z{j}, {guesses}0) AS z{j},")
    share = _summed([f"CASE WHEN z{j} IS NULL THEN 0 ELSE 1 END" for j in places])
    share = f"CAST({share} AS {dialect.double}) / {len(places)}"
    names = ", ".join(["n", "squared", "linear", "c", *(f"c{j}" for j in places)])
    projection = _summed(["c", *(f"c{j} * z{j}" for j in places)])
    value = "(squared * y + linear) * y"
    shared = f"sum(sum(CASE WHEN n < 0 THEN {value} END)) OVER ()"
    query.steps |= {
        f"rounded{k}": f"SELECT{','.join(rounded)}\nFROM cells",
        f"filled{k}": f"SELECT{''.join(filled)}\n  {share} AS share\nFROM rounded{k}",
        f"axes{k}({names})": f"SELECT * FROM (VALUES\n{_coefficients(shape, query)}) AS numbers",
        f"projections{k}": (
            f"SELECT n, squared, linear, share, {projection} AS y\n"
            f"FROM filled{k} CROSS JOIN axes{k}"
        ),
        f"distances{k}": (
            f"SELECT n, max(share) AS share, sum({value}) + {shared} AS distance\n"
            f"FROM projections{k} GROUP BY n"
        ),
    }
    query.joined.append(f"distances{k}")
    distance = f"{dialect.greatest}(distances{k}.distance, 0)"
    ratio = f"{query.by_class(shape.scales / shape.freedom)} * {distance}"
    power = real((shape.freedom + len(places)) / 2)
    density = f"{query.by_class(shape.constants)} - {power} * ln(1 + {ratio})"
    known = f"CASE WHEN distances{k}.share > 0 THEN 1 ELSE 0 END"
    return f"{real(shape.weight)} * distances{k}.share * ({density})", known


def _coefficients(shape: Multivariate, query: _Query) -> str:
    """With w = zW: distance = |w|² + (|mean|² - 2 w · mean) - |(w - mean) A|²."""
    whitening = shape.covariances.whitening
    rows = [(_ALL_CLASSES, 1, 0, np.append(0, axis)) for axis in whitening.T]
    for n, number in enumerate(query.order):
        mean = shape.covariances.means[number]
        rows.append((n, 0, 1, np.append(mean @ mean, -2 * whitening @ mean)))
        if (axes := shape.covariances.axes.get(number)) is not None:
            rows += [(n, -1, 0, np.append(-mean @ a, whitening @ a)) for a in axes.T]
    written: list[str] = []
    for n, squared, linear, numbers in rows:
        texts = [query.dialect.real(x * (abs(x) > _NEGLIGIBLE)) for x in numbers.tolist()]
        if not written:
            # The first row sets the columns' type.
            texts = [f"CAST({text} AS {query.dialect.double})" for text in texts]
        written.append(f"({n}, {squared}, {linear}, {', '.join(texts)})")
    return ",\n".join(written)


def _votes(shape: Votes, query: _Query) -> _Evidence:
    """Its steps end in a table of `n`, the trees' mean vote, and the deepest node."""
    real, k, slots = query.dialect.real, len(query.joined), []
    for j, (start, end) in enumerate(itertools.pairwise(shape.forest.arrays[0])):
        listed = np.arange(EMPTY, end - start, dtype=np.int32)[:, None] - FIRST
        slots.append(f"\n  {start} + {query.line([shape.axes[j]], listed)} AS s{j}")
    counts = shape.short_counts[:, query.order].ravel()
    count = query.dialect.element(counts, f"node * {len(query.order)} + n")
    count += f" + {real(shape.smoothing)} * {query.by_class(shape.prior)}"
    query.steps |= {
        f"slots{k}": f"SELECT{','.join(slots)}\nFROM cells",
        f"ends{k}": _walks(shape.forest, query.dialect, f"slots{k}"),
        f"counts{k}": f"SELECT node, n, {count} AS c FROM ends{k} CROSS JOIN classes",
        f"shares{k}": f"SELECT node, n, c / sum(c) OVER (PARTITION BY node) AS p FROM counts{k}",
        f"votes{k}": f"SELECT n, avg(p) AS vote, max(node) AS node FROM shares{k} GROUP BY n",
    }
    query.joined.append(f"votes{k}")
    known = f"CASE WHEN votes{k}.node >= {shape.forest.trees} THEN 1 ELSE 0 END"
    expected = query.by_class(shape.prior + SHARE_SMOOTHING)
    lift = f"(votes{k}.vote + {real(SHARE_SMOOTHING)}) / {expected}"
    return f"{known} * {real(shape.weight)} * ln({lift})", known


def _walks(forest: Forest, dialect: Dialect, source: str) -> str:
    """The node at which each tree ends, for the slots in the step `source`.

    A recursive query walks all the trees at once, so no expression grows with their depth. Its
    state is a *code*. That of a split packs where its two moves are listed, its column and its
    threshold, and that of the node at which a walk ends is -1 - node.
    """
    starts, ranks, splits, thresholds = (each.astype(np.int64) for each in forest.arrays)
    inner, trees, columns = np.flatnonzero(splits != LEAF), len(ranks), range(len(starts) - 1)
    codes = -1 - np.arange(len(splits))
    codes[inner] = 2 * np.arange(len(inner)) << 16 | splits[inner] << 8 | thresholds[inner]
    roots = ", ".join(f"({tree * starts[-1]}, {codes[tree]})" for tree in range(trees))
    slot = f"CASE (code >> 8) & 255 {' '.join(f'WHEN {j} THEN s{j}' for j in columns)} END"
    # The move is 0 up to the threshold, and 1 above it.
    rank = dialect.element(ranks.ravel(), f"ranks + {slot}")
    move = dialect.element(codes[trees:], f"(code >> 16) + (({rank} + 255 - (code & 255)) >> 8)")
    # A row with no known cell ends at the first root.
    least = starts[:-1] + forest.least_known
    is_known = " OR ".join(f"s{j} >= {least[j]}" for j in columns)
    # A walk carries the slots, since SQLite would compute a joined row again at every step.
    slots = ", ".join(f"s{j}" for j in columns)
    return (
        f"WITH RECURSIVE roots(ranks, code) AS (VALUES {roots}),\n"
        f"walks(ranks, code, {slots}) AS (\n"
        f"SELECT ranks, CAST(CASE WHEN {is_known} THEN code ELSE -1 END AS BIGINT), {slots}\n"
        f"FROM {source} CROSS JOIN roots"
        f"\nUNION ALL SELECT ranks, {move}, {slots}\nFROM walks WHERE code >= 0\n)\n"
        "SELECT -1 - code AS node FROM walks WHERE code < 0"
    )


# Each leaves out any constant that all classes share, and may add steps to the query.
_WRITERS: dict[type, Callable[[Any, _Query], _Evidence]] = {
    Lookup: _lookup,
    Normal: _density,
    Multivariate: _distances,
    Votes: _votes,
}
