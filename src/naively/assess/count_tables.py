"""The details of `show`: each table of evidence, with its bits of information and its counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from naively.answer.display import Block, Table, amount, counted, in_brackets, number_name, short
from naively.assess.profiles import axis_name, lifts, line_names
from naively.base.types import Floats
from naively.model.feature import CROSS
from naively.model.model import Model
from naively.model.shapes import Lookup, Multivariate, Normal, Shape, Votes
from naively.model.vectors import together

_TABLES, _LINES = 10, 10
# To estimate bits, a tree is cut at nodes of this many rows, where its splits overfit little.
_TREE_CELL = 200
# For bits: each cell is shrunk towards their mean by whichever of these many rows predicts best.
_SMOOTHINGS = np.array([1e-9, 0.1, 1, 3, 10, 30, 100])


@dataclass(frozen=True, slots=True)
class EvidenceSummary:
    """A column read in one way, a feature cross, the number columns together, or the trees."""

    columns: tuple[str, ...]
    title: str
    form: str
    weight: float
    # The information that it alone gives on the class, whatever its weight. Empty is a value too.
    bits: float


def summaries(
    model: Model, shapes: Sequence[Shape], largest: list[int]
) -> dict[EvidenceSummary, Shape]:
    """The most informative first. Crosses of the same columns are listed as the first of them."""
    found = ((_summary(model, shape, largest), shape) for shape in shapes)
    merged: dict[object, tuple[EvidenceSummary, Shape]] = {}
    for summary, shape in sorted(found, key=lambda pair: -pair[0].bits):
        is_cross = isinstance(shape, Lookup) and len(shape.axes) > 1
        if (key := frozenset(summary.columns) if is_cross else summary) in merged:
            first, shape = merged[key]
            summary = replace(first, weight=first.weight + summary.weight)
        merged[key] = summary, shape
    return dict(merged.values())


def details(
    model: Model, found: Mapping[EvidenceSummary, Shape], across: list[int]
) -> Iterator[Block]:
    """The list of evidence, then the counts of the first, for the classes numbered in `across`."""
    if not found:
        return
    lines = [[each.title, each.form, f"{each.weight:.2f}", f"{each.bits:.3f}"] for each in found]
    title = "Evidence, by the bits of information that each part alone gives on the class"
    yield Table(["evidence", "read as", "weight", "bits"], lines, "<<>", title)
    lift = "the weighted log of P(class | value) / P(class)"
    what = "P(value | class)" if model.options.plain else lift
    which = f" The {len(across)} largest classes are shown." * (len(across) < len(model.classes))
    yield f"Rows by value and class. In brackets: {what}.{which}"
    for summary, shape in list(found.items())[:_TABLES]:
        header = [summary.title, *(short(model.classes[n]) for n in across)]
        if isinstance(shape, Normal):
            yield Table(header, _normals(model, shape, across), "<>")
        elif isinstance(shape, Lookup):
            yield Table(header, [*_counts(model, shape, across)], "<>")


def _summary(model: Model, shape: Shape, largest: list[int]) -> EvidenceSummary:
    columns = tuple(map(axis_name, shape.axes))
    title = together(tuple(map(short, columns)))
    if isinstance(shape, Votes):
        # The cells are those of the first tree, cut off where its nodes get small.
        forest, is_large = shape.forest, shape.counts.sum(axis=1) >= _TREE_CELL
        is_cell = (forest.roots == 0) & is_large[forest.parents]
        is_cell[forest.parents[is_cell]] = False
        form, bits = "trees", _counted_bits(model, shape.counts[is_cell]) if is_cell.any() else 0.0
    elif isinstance(shape, Lookup):
        title = CROSS.join(map(short, columns)) + in_brackets(shape.qualifier)
        noun = "combination" if columns[1:] else "value" if shape.axes[0].edges is None else "bin"
        form, bits = counted(len(shape.slots), noun), _counted_bits(model, shape.counts)
    else:
        form, bits = "a multivariate normal", _counted_bits(model, shape.counts[None])
        bits += _normal_bits(shape, largest) * float(shape.counts.sum()) / model.tally.total
        if isinstance(shape, Normal):
            title, form = short(shape.column), "a normal curve"
    return EvidenceSummary(columns, title, form, float(shape.weight), bits)


def _counted_bits(model: Model, counts: Floats) -> float:
    """The information gain of some cells, and of one more for the rows that are in none of them.

    In a tuned model each row is left out of its cell, so that rare values earn nothing by chance.
    """
    totals, filled = model.tally.weights, counts.sum(axis=0)
    counts = np.vstack([counts, (totals - filled).clip(0)])
    cells, classes = np.nonzero(counts)
    rows, prior = counts[cells, classes], totals[classes] / totals.sum()
    usual = np.where(cells < len(counts) - 1, filled[classes] / filled.sum(), prior)
    own, smoothing = 0 if model.options.plain else rows.clip(0, 1), _SMOOTHINGS[:, None]
    posterior = (rows - own + smoothing * usual) / (counts.sum(axis=1)[cells] - own + smoothing)
    return max(float((np.log2(posterior / prior) @ rows).max() / totals.sum()), 0.0)


def _normal_bits(shape: Normal | Multivariate, largest: list[int]) -> float:
    """The mean KL divergence of P(c | x) from P(c), over points that stand for each class."""
    if isinstance(shape, Normal):
        means, deviations = shape.means[largest], shape.deviations[largest]
        log = shape.replace(weight=1).log_at(np.append(means - deviations, means + deviations))
    else:
        log = shape.replace(weight=1).log_at_points(shape.centres[largest])
    prior = shape.counts / shape.counts.sum()
    lift, rows = lifts(log, prior), np.resize(prior[largest], len(log))
    return max(float((np.exp(lift) * lift) @ prior @ rows / (rows.sum() or 1) / np.log(2)), 0.0)


def _normals(model: Model, shape: Normal, across: list[int]) -> list[list[str]]:
    is_date = shape.column in model.schema.names("date")
    unit, scale = (" in days", 86400) if is_date else ("", 1)
    means = shape.means[across].tolist()
    return [
        ["rows", *map(amount, shape.counts[across])],
        ["mean", *(number_name(mean, "date" if is_date else "number") for mean in means)],
        [f"standard deviation{unit}", *(f"{s / scale:.6g}" for s in shape.deviations[across])],
    ]


def _counts(model: Model, shape: Lookup, across: list[int]) -> Iterator[list[str]]:
    size, plain = len(shape.slots), model.options.plain
    if len(shape.axes) == 1 and shape.axes[0].edges is not None:
        # Bins hold about as many rows each, so evenly spaced ones show the whole curve.
        lines = np.linspace(0, size - 1, min(size, _LINES)).round().astype(np.int64)
    else:
        lines = np.sort(np.argsort(-shape.counts.sum(axis=1), kind="stable")[:_LINES])
    evidence = np.exp(shape.log[lines]) if plain else lifts(shape.log[lines], model.prior)
    style, names = ".3f" if plain else "+.2f", line_names(model, shape, lines)
    for values, counts, figures in zip(names, shape.counts[lines], evidence, strict=True):
        yield [CROSS.join(values), *(f"{amount(counts[n])} ({figures[n]:{style}})" for n in across)]
    if size > len(lines):
        yield [f"({size - len(lines):,} more)", *[""] * len(across)]
