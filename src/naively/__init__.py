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
    "answer.decisions": ("Decisions", "Prediction"),
    "answer.explanation": ("Explanation",),
    "answer.reasons": ("Reason",),
    "answer.suggestions": ("Suggestions",),
    "api": ("audit", "compare", "evaluate", "merge", "train"),
    "assess.audit": ("Audit", "Suspect"),
    "assess.comparison": ("Comparison",),
    "assess.drift": ("Drift",),
    "assess.metrics": ("ClassMetrics", "Metrics", "MultilabelMetrics"),
    "assess.summary": ("Summary",),
    "base.bayes_rule": ("bayes",),
    "base.errors": ("NaivelyError", "NaivelyWarning"),
    "classifier": ("NaiveBayes", "load"),
}

if TYPE_CHECKING:
    from naively.answer.decisions import Decisions as Decisions, Prediction as Prediction
    from naively.answer.explanation import Explanation as Explanation
    from naively.answer.reasons import Reason as Reason
    from naively.answer.suggestions import Suggestions as Suggestions
    from naively.api import audit as audit, compare as compare, evaluate as evaluate
    from naively.api import merge as merge, train as train
    from naively.assess.audit import Audit as Audit, Suspect as Suspect
    from naively.assess.comparison import Comparison as Comparison
    from naively.assess.drift import Drift as Drift
    from naively.assess.metrics import ClassMetrics as ClassMetrics, Metrics as Metrics
    from naively.assess.metrics import MultilabelMetrics as MultilabelMetrics
    from naively.assess.summary import Summary as Summary
    from naively.base.bayes_rule import bayes as bayes
    from naively.base.errors import NaivelyError as NaivelyError, NaivelyWarning as NaivelyWarning
    from naively.classifier import NaiveBayes as NaiveBayes, load as load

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
