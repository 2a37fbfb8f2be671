"""Shares and odds, written for a reader who is not a statistician."""

from __future__ import annotations

import math

# Evidence beyond a factor of 1,000 settles the matter, and is drawn and written as that.
DECISIVE = math.log(1000)


# Between joined columns or values. The usual × would read as a factor here.
AND = " & "


def percent(share: float) -> str:
    """A share, which is written as 0% or 100% only if it is that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def chance(probability: float) -> str:
    """A model's probability, which reaches 1 by rounding long before it is certain."""
    return percent(min(probability, 0.9999))


def factor(log_odds: float) -> str:
    """What evidence does to the odds: ×3 triples them, and ÷3 cuts them to a third."""
    times = math.exp(min(abs(log_odds), DECISIVE))
    size = f"{times:,.0f}" if times >= 9.95 else f"{times:.1f}".removesuffix(".0")
    sign = "÷" if log_odds < 0 and size != "1" else "×"
    return f"{sign}{size}{'+' if abs(log_odds) > DECISIVE else ''}"
