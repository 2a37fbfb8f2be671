"""The options of training, checked once."""

from __future__ import annotations

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["text", "category", "binary", "number", "date", "counts", "ignore"]
TextModel: TypeAlias = Literal["multinomial", "binarized", "bernoulli", "complement"]
Label: TypeAlias = str | bool | int | float
