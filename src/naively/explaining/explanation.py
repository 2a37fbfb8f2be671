"""Why a model gave one row its answer, as numbers and in print."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from naively.arrays import Floats
from naively.bayes_rule import Number
from naively.display.blocks import Block, Printable, Table, json_safe
from naively.display.formatting import amount, inert, short, some, written
from naively.explaining.exact import Working
from naively.explaining.reasons import Reason
from naively.options import Label
from naively.tally.feature import EMPTY_CELL

_REASONS = 15
_CROSSES, _CROSS_WIDTH = 5, 200
_OTHER_CLASSES = 3
_UNUSED = 8


@dataclass(frozen=True, slots=True)
class Unused:
    """A word or cell of the row that gave no evidence, and why not."""

    column: str
    value: str
    why: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Printable):
    """The prediction for one row, and the evidence behind it. `NaiveBayes.explain` returns it.

    The posterior is proportional to prior × likelihood. The likelihood, P(row | class), is the
    multinomial coefficient times the class's factors; as a float it underflows to 0 for long text.
    A tuned model's factors are weighted, so only their ratios between classes mean anything.

    `log_odds` is that of `label` against `runner_up`: the sum of the prior's, the offsets' and
    every reason's. If all classes have likelihood 0, it is 0. `reasons` has the strongest first,
    whichever class they favour. `runner_up` is None for a model with one class.

    A cell's reason is its column's whole effect, with its part of the evidence that columns give
    together. `crosses` lists that evidence by source; it is already in `reasons`.

    With several labels a row, the two classes are the label and "not LABEL", and the sum also has
    `calibration_log_odds`.
    """

    label: Label
    probability: Number
    note: str
    prior: dict[Label, Number]
    coefficient: Number
    likelihood: dict[Label, Number]
    posterior: dict[Label, Number]
    runner_up: Label | None
    log_odds: float
    prior_log_odds: float
    offset_log_odds: float
    calibration_log_odds: float = 0.0
    reasons: tuple[Reason, ...]
    crosses: tuple[Reason, ...]
    unused: tuple[Unused, ...]
    _logs: dict[str, Floats]
    _working: Working | None

    @cached_property
    def factors(self) -> dict[Label, dict[str, Number]]:
        """For each class, the factor of each word, cell and cross, named as `column=value`."""
        if self._working:
            by_class = zip(self.prior, self._working.factors, strict=True)
            return {label: {f.name: f.value for f in factors} for label, factors in by_class}
        with np.errstate(over="ignore"):
            table = np.exp(list(self._logs.values())).reshape(-1, len(self.prior))
        return {
            label: dict(zip(self._logs, factors, strict=True))
            for label, factors in zip(self.prior, table.T.tolist(), strict=True)
        }

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"factors": json_safe(self.factors)}

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self._verdict()]
        if self._working:
            blocks += self._working.blocks()
        elif self.runner_up is not None:
            blocks += [self._sum(), *([self._crosses()] if self.crosses else [])]
        if self.unused:
            blocks.append(self._no_evidence())
        return blocks

    def _verdict(self) -> str:
        verdict = f"{short(self.label)}, with probability {_probability(self.probability)}"
        others = [label for label in self.posterior if label != self.label]
        others.sort(key=lambda label: (label != self.runner_up, -self.posterior[label]))
        rest = [f"{short(c)} {_probability(self.posterior[c])}" for c in others[:_OTHER_CLASSES]]
        verdict += f" (then {', '.join(rest)})." if rest else ": the model has no other class."
        return f"{verdict}\nNote: {self.note}." if self.note else verdict

    def _sum(self) -> Table:
        label, rival = short(self.label), short(self.runner_up)
        lines = []
        for reason in self.reasons[:_REASONS]:
            value = short(reason.value) or EMPTY_CELL
            value += "" if reason.times == 1 else f" ×{amount(reason.times)}"
            counts = map(amount, reason.counts) if reason.counts else ["", ""]
            lines.append([short(reason.column), value, f"{reason.log_odds:+.3f}", *counts])
        rest = self.reasons[_REASONS:]
        sums = [(f"({len(rest):,} weaker)", sum(r.log_odds for r in rest))] if rest else []
        sums.append(("(prior)", self.prior_log_odds))
        if self.offset_log_odds:
            sums.append(("(class offsets)", self.offset_log_odds))
        if self.calibration_log_odds:
            sums.append(("(calibration)", self.calibration_log_odds))
        sums.append(("(total)", self.log_odds))
        lines += [[name, "", f"{odds:+.3f}", "", ""] for name, odds in sums]
        header = ["column", "value", "log odds", f"seen in {label}", f"in {rival}"]
        return Table(header, lines, "<<>", f"Above 0 favours {label}, and below 0 {rival}.")

    def _crosses(self) -> Table:
        lines = [
            [f"{each.log_odds:+.3f}", inert(f"{each.column} = {each.value}", _CROSS_WIDTH)]
            for each in self.crosses[:_CROSSES]
        ]
        if rest := self.crosses[_CROSSES:]:
            lines.append([f"{sum(each.log_odds for each in rest):+.3f}", f"({len(rest):,} weaker)"])
        title = "The columns above include their parts of these feature crosses."
        return Table(["log odds", "cross"], lines, "><", title)

    def _no_evidence(self) -> str:
        groups: dict[str, list[str]] = {}
        for unused in self.unused:
            name = short(unused.column) + (f"={short(unused.value)}" if unused.value else "")
            groups.setdefault(unused.why, []).append(name)
        lines = (f"No evidence ({why}): {some(names, _UNUSED)}" for why, names in groups.items())
        return "\n".join(lines)


def _probability(p: Number) -> str:
    if isinstance(p, Fraction):
        return written(p)
    return f"{p:.1e}" if 0 < p < 1e-4 else f"{p:.4f}"
