"""The evidence of number columns read together, as steps of a query.

The coefficients are rows of a table, so that expressions grow with the columns and not with their
square.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from naively.arrays import Floats
from naively.evidence.shapes import Multivariate
from naively.sql.dialects import Dialect
from naively.sql.row_parsing import ParsedRow

# A long sum is a deep expression, and SQLite and DuckDB stop at a depth of 1,000.
_TERMS_AT_ONCE = 50
# PostgreSQL raises an error on underflow, so smaller coefficients are written as 0.
_NEGLIGIBLE = 1e-50
_ALL_CLASSES = -1


def summed(terms: list[str]) -> str:
    while len(terms) > _TERMS_AT_ONCE:
        starts = range(0, len(terms), _TERMS_AT_ONCE)
        terms = [f"({summed(terms[start : start + _TERMS_AT_ONCE])})" for start in starts]
    return "\n  + ".join(terms)


class Distances:
    """Steps that end in the table `name`, with each class's number `n`, distance and share."""

    def __init__(self, shape: Multivariate, suffix: int, dialect: Dialect) -> None:
        self._shape, self._suffix, self._dialect = shape, suffix, dialect
        self.name = f"distances{suffix}"

    def steps(self, cells: ParsedRow, order: list[int]) -> dict[str, str]:
        """`order` has the classes in the order in which the query numbers them."""
        k, places = self._suffix, range(len(self._shape.columns))
        rounded = ",\n  ".join(f"{self._rounded(cells, j)} AS z{j}" for j in places)
        filled = ",\n  ".join(f"{self._filled(j)} AS z{j}" for j in places)
        share = summed([f"CASE WHEN z{j} IS NULL THEN 0 ELSE 1 END" for j in places])
        share = f"CAST({share} AS {self._dialect.double}) / {len(places)}"
        names = ", ".join(["n", "squared", "linear", "c", *(f"c{j}" for j in places)])
        projection = summed(["c", *(f"c{j} * z{j}" for j in places)])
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

    def source(self, by_class: Callable[[Floats], str]) -> tuple[str, str]:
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
