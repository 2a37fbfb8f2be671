"""A Naive Bayes classifier for text and tables."""

from importlib import import_module
from typing import TYPE_CHECKING

from naively.errors import NaivelyError, NaivelyWarning

__all__ = [
    "NaiveBayes",
    "NaivelyError",
    "NaivelyWarning",
    "audit",
    "bayes",
    "evaluate",
    "load",
    "merge",
    "train",
]

if TYPE_CHECKING:
    from naively.api import audit, evaluate, load, merge, train
    from naively.bayes_rule import bayes
    from naively.classifier import NaiveBayes
else:
    # Loaded on first use, so that the command line is in charge while NumPy and Arrow load.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'naively' has no attribute {name!r}")
        home = {"NaiveBayes": "classifier", "bayes": "bayes_rule"}.get(name, "api")
        return globals().setdefault(name, getattr(import_module(f"naively.{home}"), name))

    def __dir__() -> list[str]:
        return __all__
