"""The plan: which features get counted. Tallies with one plan add."""

from __future__ import annotations

from typing import TypeAlias

from naively.tally.bags import Bag, Words
from naively.tally.cells import Categories, Documents, Numbers
from naively.tally.joined import Joined
from naively.tally.values import Values

AnyFeature: TypeAlias = Words | Bag | Categories | Numbers | Documents | Values | Joined
Plan: TypeAlias = tuple[AnyFeature, ...]
