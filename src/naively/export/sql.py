"""A model of categories and numbers as one SELECT that scores a table in the database.

Each row gets one score for each class `n`. A score of NULL stands for likelihood 0: like minus
infinity, which SQL lacks, it survives every sum and is never the largest.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from naively.base.arrays import Floats, Ids
from naively.base.errors import Either, NaivelyError, fold
from naively.export.dialects import BY_NAME, Dialect, ParsedRow, identifier
from naively.export.tables import refuse_kinds, tables_for, too_large
from naively.model.model import Model
from naively.model.shapes import Axis, Lookup, Multivariate, Normal, Shape, Votes
from naively.model.target import TIE
from naively.model.trees import EMPTY, FIRST, LEAF, SHARE_SMOOTHING

DIALECTS = tuple(BY_NAME)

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


def to_sql(model: Model, dialect: str, table: str) -> str:
    """A query that gives the columns of `table`, then `prediction` and `probability`.

    A dot in `table` separates the name of a schema from that of the table.
    """
    model.target.require_one_label(Either("to_sql", "--sql"))
    if dialect not in DIALECTS:
        raise NaivelyError(f"The dialect is {dialect!r}.", f"Use one of: {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not all(table.split(".")):
        raise NaivelyError(f"The table is {table!r}.", "Give its name, as orders or shop.orders.")
    return _Query(model, BY_NAME[dialect]).on(".".join(map(identifier, table.split("."))))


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
    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._model, self._dialect, self._shapes = model, dialect, _shapes(model)
        axes = [axis for shape in self._shapes for axis in shape.axes]
        self._cells = ParsedRow(model.schema, dialect, axes)
        self._tables = _Tables(dialect, self._cells)
        # Classes are numbered in the order in which they win a tie.
        self._order = sorted(range(len(model.classes)), key=lambda number: number != model.tie)
        # Evidence that takes steps of its own, which end in a table with a row for each class.
        self._joined = [
            _Walks(shape, k, dialect, self._tables)
            if isinstance(shape, Votes)
            else _Distances(shape, k, dialect)
            for k, shape in enumerate(self._shapes, 1)
            if isinstance(shape, Multivariate | Votes)
        ]

    def on(self, table: str) -> str:
        dialect, model = self._dialect, self._model
        numbers = ", ".join(f"({n})" for n in range(len(self._order)))
        steps = self._cells.steps()
        steps["classes(n)"] = f"SELECT * FROM (VALUES {numbers}) AS numbers"
        for joined in self._joined:
            steps |= joined.steps(self._cells, self._order)
        steps |= {
            "scores": self._scores(),
            "ranked": "SELECT n, score - max(score) OVER () AS gap FROM scores",
        }
        written = ",\n".join(f"{name} {dialect.step.format(x=sql)}" for name, sql in steps.items())
        # If every class has likelihood 0, those that the prior allows tie.
        allowed = [n for n, number in enumerate(self._order) if model.prior[number] > 0]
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
        classes = self._model.classes
        kinds = set(map(type, classes))
        if kinds == {bool}:
            return [classes.texts[number].upper() for number in self._order]
        if kinds == {int}:
            return [classes.texts[number] for number in self._order]
        if kinds <= {int, float}:
            double = self._dialect.double
            return [f"CAST('{classes[number]}' AS {double})" for number in self._order]
        return [self._dialect.string(str(classes[number])) for number in self._order]

    def _scores(self) -> str:
        dialect, model, by_class = self._dialect, self._model, self._tables.by_class
        evidence = [self._evidence(s) for s in self._shapes if isinstance(s, Lookup | Normal)]
        evidence += [each.evidence(lambda x: by_class(x[self._order])) for each in self._joined]
        terms = [by_class(model.log_prior[self._order]), *(log for log, _ in evidence)]
        if model.offsets.any():
            known = _summed(["0", *(flag for _, flag in evidence)])
            terms.append(f"{by_class(model.offsets[self._order])} * {dialect.least}(1, {known})")
        # DuckDB searches a sum for repeated parts, which is slow, but not inside a CASE.
        score = f"CASE WHEN n >= 0 THEN\n  {_summed(terms)}\nEND"
        joins = "".join(f" JOIN {each.name} USING (n)" for each in self._joined)
        return f"SELECT n, {score} AS score\nFROM cells CROSS JOIN classes{joins}"

    def _evidence(self, shape: Lookup | Normal) -> tuple[str, str]:
        """Two expressions: the log evidence for class `n`, and 1 if the row has any or else 0."""
        if isinstance(shape, Normal):
            if_empty = f"CASE WHEN {self._cells.name(shape.column)} IS NULL THEN 0 ELSE"
            return f"{if_empty} {self._log_density(shape)} END", f"{if_empty} 1 END"
        return self._tables.look_up(shape.axes, shape.slots, shape.log[:, self._order])

    def _log_density(self, normal: Normal) -> str:
        """Weighted, and without the constant that all classes share."""
        dialect, x = self._dialect, self._cells.name(normal.column)
        real, greatest = dialect.real, dialect.greatest
        mean = self._tables.by_class(normal.means[self._order])
        sd = self._tables.by_class(normal.deviations[self._order])
        clipped = f"{dialect.least}({greatest}({x}, {real(normal.low)}), {real(normal.high)})"
        distance = f"{greatest}(abs({clipped} - {mean}), {real(normal.deviations.min() * _MIN_Z)})"
        return f"{real(-normal.weight)} * (ln({sd}) + power({distance} / {sd}, 2) / 2)"


class _Tables:
    """Look-ups in tables of numbers, by the cells of a row and the class number `n`."""

    def __init__(self, dialect: Dialect, cells: ParsedRow) -> None:
        self._dialect, self._cells = dialect, cells

    def by_class(self, numbers: Floats) -> str:
        return self._dialect.element(numbers, "n")

    def look_up(self, axes: Sequence[Axis], slots: Ids, log: Floats) -> tuple[str, str]:
        """The evidence of the row's slots, and 1. Both are 0 if its slots are not listed."""
        line, classes = self.line(axes, slots), log.shape[1]
        evidence = self._dialect.element(
            np.append(np.zeros(classes), log), f"{line} * {classes} + n"
        )
        return evidence, f"{self._dialect.least}(1, {line})"

    def line(self, axes: Sequence[Axis], slots: Ids) -> str:
        """The row's line of `slots`, from 1, or 0 if it has none. Found by a mixed-radix key."""
        key, keys = "CAST(0 AS BIGINT)", np.zeros(len(slots), np.int64)
        for axis, digits in zip(axes, slots.T + 1, strict=True):
            x, base = self._cells.on(axis), int(digits.max()) + 2
            # Slots past the last that is listed share one digit. An unknown value has none.
            digit = f"CASE WHEN {x} IS NULL THEN 0 ELSE {self._digit(axis, x, base - 1)} END"
            key, keys = f"({key} * {base} + {digit})", keys * base + digits
        return f"coalesce({self._dialect.position(keys, key)}, 0)"

    def _digit(self, axis: Axis, x: str, most: int) -> str:
        """The slot of a cell that is not empty, plus 1, and at most `most`."""
        if axis.calendar:
            return f"{self._dialect.least}(CAST({x} AS INTEGER) + 1, {most})"
        if (listed := axis.points if axis.values is None else axis.values) is not None:
            return self._dialect.position(listed[:most], x)
        if axis.edges is None or not len(edges := axis.edges[: most - 1]):
            return "1"
        return f"1 + {self._dialect.edges_below(edges, x)}"


def _summed(terms: list[str]) -> str:
    while len(terms) > _TERMS_AT_ONCE:
        starts = range(0, len(terms), _TERMS_AT_ONCE)
        terms = [f"({_summed(terms[start : start + _TERMS_AT_ONCE])})" for start in starts]
    return "\n  + ".join(terms)


class _Distances:
    """A multivariate normal, as steps that end in the table `name`: `n`, distance and share.

    The coefficients are rows of a table, so that expressions do not grow with the columns' square.
    """

    def __init__(self, shape: Multivariate, suffix: int, dialect: Dialect) -> None:
        self._shape, self._suffix, self._dialect = shape, suffix, dialect
        self.name = f"distances{suffix}"

    def steps(self, cells: ParsedRow, order: list[int]) -> dict[str, str]:
        """`order` has the classes in the order in which the query numbers them."""
        k, places = self._suffix, range(len(self._shape.columns))
        rounded = ",\n  ".join(f"{self._rounded(cells, j)} AS z{j}" for j in places)
        filled = ",\n  ".join(f"{self._filled(j)} AS z{j}" for j in places)
        share = _summed([f"CASE WHEN z{j} IS NULL THEN 0 ELSE 1 END" for j in places])
        share = f"CAST({share} AS {self._dialect.double}) / {len(places)}"
        names = ", ".join(["n", "squared", "linear", "c", *(f"c{j}" for j in places)])
        projection = _summed(["c", *(f"c{j} * z{j}" for j in places)])
        value = "(squared * y + linear) * y"
        shared = f"sum(sum(CASE WHEN n < 0 THEN {value} END)) OVER ()"
        return {
            f"rounded{k}": f"SELECT\n  {rounded}\nFROM cells",
            f"filled{k}": f"SELECT\n  {filled},\n  {share} AS share\nFROM rounded{k}",
            f"axes{k}({names})": f"SELECT * FROM (VALUES\n{self._rows(order)}) AS numbers",
            f"projections{k}": (
                f"SELECT n, squared, linear, share, {projection} AS y\n"
                f"FROM filled{k} CROSS JOIN axes{k}"
            ),
            self.name: (
                f"SELECT n, max(share) AS share, sum({value}) + {shared} AS distance\n"
                f"FROM projections{k} GROUP BY n"
            ),
        }

    def evidence(self, by_class: Callable[[Floats], str]) -> tuple[str, str]:
        """The log evidence, less a constant that all classes share, and whether there is any."""
        shape, dialect, name = self._shape, self._dialect, self.name
        distance = f"{dialect.greatest}({name}.distance, 0)"
        ratio = f"{by_class(shape.scales / shape.freedom)} * {distance}"
        power = dialect.real((shape.freedom + len(shape.columns)) / 2)
        density = f"{by_class(shape.constants)} - {power} * ln(1 + {ratio})"
        known = f"CASE WHEN {name}.share > 0 THEN 1 ELSE 0 END"
        return f"{dialect.real(shape.weight)} * {name}.share * ({density})", known

    def _rounded(self, cells: ParsedRow, place: int) -> str:
        dialect, grid = self._dialect, self._shape.grid
        x = cells.name(self._shape.columns[place])
        low, high, step = (dialect.real(float(bounds[place])) for bounds in grid.bounds)
        clipped = f"{dialect.least}({dialect.greatest}({x}, {low}), {high})"
        steps = f"floor(({clipped} - {low}) / {step} + 0.5) - {grid.middle}"
        return f"CASE WHEN {x} IS NOT NULL THEN {steps} END"

    def _filled(self, place: int) -> str:
        surrogates, real = self._shape.grid.surrogates, self._dialect.real
        pairs = surrogates[place] if surrogates else ()
        guesses = (f"floor({real(slope)} * z{other} + 0.5)" for other, slope in pairs)
        return f"coalesce({', '.join([f'z{place}', *guesses, '0'])})"

    def _rows(self, order: list[int]) -> str:
        """With w = zW: distance = |w|² + (|mean|² - 2 w · mean) - |(w - mean) A|²."""
        covariances = self._shape.covariances
        whitening = covariances.whitening
        rows = [(_ALL_CLASSES, 1, 0, np.append(0, axis)) for axis in whitening.T]
        for n, number in enumerate(order):
            mean = covariances.means[number]
            rows.append((n, 0, 1, np.append(mean @ mean, -2 * whitening @ mean)))
            if (axes := covariances.axes.get(number)) is not None:
                rows += [(n, -1, 0, np.append(-mean @ a, whitening @ a)) for a in axes.T]
        written: list[str] = []
        for n, squared, linear, numbers in rows:
            texts = [self._dialect.real(x * (abs(x) > _NEGLIGIBLE)) for x in numbers.tolist()]
            if not written:
                # The first row sets the columns' type.
                texts = [f"CAST({text} AS {self._dialect.double})" for text in texts]
            written.append(f"({n}, {squared}, {linear}, {', '.join(texts)})")
        return ",\n".join(written)


class _Walks:
    """Trees, as steps that end in the table `name`: `n`, the mean vote and the deepest node.

    A recursive query walks all the trees at once, so no expression grows with their depth. Its
    state is a *code*. That of a split packs where its two moves are listed, its column and its
    threshold, and that of the node at which a walk ends is -1 - node.
    """

    def __init__(self, shape: Votes, suffix: int, dialect: Dialect, tables: _Tables) -> None:
        self._shape, self._suffix, self._dialect, self._tables = shape, suffix, dialect, tables
        self.name = f"votes{suffix}"

    def steps(self, cells: ParsedRow, order: list[int]) -> dict[str, str]:
        shape, k, tables = self._shape, self._suffix, self._tables
        slots = []
        for j, (start, end) in enumerate(itertools.pairwise(shape.forest.arrays[0])):
            listed = np.arange(EMPTY, end - start, dtype=np.int32)[:, None] - FIRST
            slots.append(f"\n  {start} + {tables.line([shape.axes[j]], listed)} AS s{j}")
        count = self._dialect.element(
            shape.short_counts[:, order].ravel(), f"node * {len(order)} + n"
        )
        count += f" + {self._dialect.real(shape.smoothing)} * {tables.by_class(shape.prior[order])}"
        share = "c / sum(c) OVER (PARTITION BY node)"
        return {
            f"slots{k}": f"SELECT{','.join(slots)}\nFROM cells",
            f"ends{k}": self._ends(),
            f"counts{k}": f"SELECT node, n, {count} AS c FROM ends{k} CROSS JOIN classes",
            f"shares{k}": f"SELECT node, n, {share} AS share FROM counts{k}",
            self.name: f"SELECT n, avg(share) AS vote, max(node) AS node FROM shares{k} GROUP BY n",
        }

    def _ends(self) -> str:
        arrays, element = self._shape.forest.arrays, self._dialect.element
        starts, ranks, splits, thresholds = (each.astype(np.int64) for each in arrays)
        inner, trees, columns = np.flatnonzero(splits != LEAF), len(ranks), range(len(starts) - 1)
        codes = -1 - np.arange(len(splits))
        codes[inner] = 2 * np.arange(len(inner)) << 16 | splits[inner] << 8 | thresholds[inner]
        roots = ", ".join(f"({tree * starts[-1]}, {codes[tree]})" for tree in range(trees))
        slot = f"CASE (code >> 8) & 255 {' '.join(f'WHEN {j} THEN s{j}' for j in columns)} END"
        # The move is 0 up to the threshold, and 1 above it.
        rank = element(ranks.ravel(), f"ranks + {slot}")
        move = element(codes[trees:], f"(code >> 16) + (({rank} + 255 - (code & 255)) >> 8)")
        # A row with no known cell ends at the first root.
        least = starts[:-1] + self._shape.forest.least_known
        is_known = " OR ".join(f"s{j} >= {least[j]}" for j in columns)
        # A walk carries the slots, since SQLite would compute a joined row again at every step.
        slots = ", ".join(f"s{j}" for j in columns)
        return (
            f"WITH RECURSIVE roots(ranks, code) AS (VALUES {roots}),\n"
            f"walks(ranks, code, {slots}) AS (\n"
            f"SELECT ranks, CAST(CASE WHEN {is_known} THEN code ELSE -1 END AS BIGINT), {slots}\n"
            f"FROM slots{self._suffix} CROSS JOIN roots"
            f"\nUNION ALL SELECT ranks, {move}, {slots}\nFROM walks WHERE code >= 0\n)\n"
            "SELECT -1 - code AS node FROM walks WHERE code < 0"
        )

    def evidence(self, by_class: Callable[[Floats], str]) -> tuple[str, str]:
        shape, real, name = self._shape, self._dialect.real, self.name
        known = f"CASE WHEN {name}.node >= {shape.forest.trees} THEN 1 ELSE 0 END"
        expected = by_class(shape.prior + SHARE_SMOOTHING)
        lift = f"({name}.vote + {real(SHARE_SMOOTHING)}) / {expected}"
        return f"{known} * {real(shape.weight)} * ln({lift})", known
