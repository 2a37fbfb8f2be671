"""A Naive Bayes classifier for text and tables."""

from naively.analysis.bayes import bayes
from naively.api import audit, evaluate, load, merge, train
from naively.classifier import NaiveBayes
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
