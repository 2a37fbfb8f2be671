"""A Naive Bayes classifier for text and tables.

`train` fits a model to a file or a table, `NaiveBayes` is the scikit-learn-style estimator, and
`load` opens a saved model. `evaluate` cross-validates, and `audit` looks for wrong labels.

>>> import naively
>>> model = naively.NaiveBayes(plain=True).fit(["win cash", "lunch today?"], ["spam", "ham"])
>>> model.predict_one("cash prize").label
'spam'
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so that the command line can install its signal handlers and
# limit BLAS threads before NumPy and Arrow load. Type checkers read the imports below instead.
_EXPORTS = {
    "api": ("audit", "evaluate", "load", "merge", "train"),
    "auditing.suspects": ("Audit", "Suspect"),
    "bayes_rule": ("bayes",),
    "classifier": ("NaiveBayes",),
    "deciding.decisions": ("Decisions",),
    "drift.findings": ("Drift",),
    "errors": ("NaivelyError", "NaivelyWarning"),
    "explaining.explanation": ("Explanation",),
    "explaining.reasons": ("Reason",),
    "metrics.label_metrics": ("MultilabelMetrics",),
    "metrics.results": ("ClassMetrics", "Metrics"),
    "scoring": ("Prediction",),
    "suggesting.suggestions": ("Suggestions",),
    "summarising.summary": ("Summary",),
}

if TYPE_CHECKING:
    from naively.api import audit as audit, evaluate as evaluate, load as load
    from naively.api import merge as merge, train as train
    from naively.auditing.suspects import Audit as Audit, Suspect as Suspect
    from naively.bayes_rule import bayes as bayes
    from naively.classifier import NaiveBayes as NaiveBayes
    from naively.deciding.decisions import Decisions as Decisions
    from naively.drift.findings import Drift as Drift
    from naively.errors import NaivelyError as NaivelyError, NaivelyWarning as NaivelyWarning
    from naively.explaining.explanation import Explanation as Explanation
    from naively.explaining.reasons import Reason as Reason
    from naively.metrics.label_metrics import MultilabelMetrics as MultilabelMetrics
    from naively.metrics.results import ClassMetrics as ClassMetrics, Metrics as Metrics
    from naively.scoring import Prediction as Prediction
    from naively.suggesting.suggestions import Suggestions as Suggestions
    from naively.summarising.summary import Summary as Summary

    __version__: str
else:
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("naively")
        if name not in _MODULES:
            raise AttributeError(f"module 'naively' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"naively.{_MODULES[name]}"), name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
