"""The options of `NaiveBayes`, kept the way scikit-learn expects without depending on it."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

from naively.errors import NaivelyError
from naively.options import PriorRule, TextModel

if TYPE_CHECKING:
    from naively.classifier import NaiveBayes


class Estimator:
    """Holds options unchecked and unchanged until they are used, so that it can be cloned."""

    def __init__(
        self,
        *,
        plain: bool = False,
        columns: str | Mapping[Any, str] | None = None,
        text_model: TextModel | None = None,
        smoothing: float | None = None,
        prior: PriorRule | Mapping[Any, float] = "empirical",
        ngrams: int | None = None,
        stop_words: Collection[str] | str | os.PathLike[str] | None = None,
        min_count: int | None = None,
        tie: Any = None,
        missing: Collection[str] | str | None = None,
        max_terms: int | None = None,
        like: NaiveBayes | str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.plain = plain
        self.columns = columns
        self.text_model = text_model
        self.smoothing = smoothing
        self.prior = prior
        self.ngrams = ngrams
        self.stop_words = stop_words
        self.min_count = min_count
        self.tie = tie
        self.missing = missing
        self.max_terms = max_terms
        self.like = like
        self.n_jobs = n_jobs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name."""
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **options: Any) -> Self:
        """Change options. They take effect at the next `fit`."""
        for name in options.keys() - DEFAULTS.keys():
            raise NaivelyError(
                f"Invalid parameter {name!r}. The options are {', '.join(DEFAULTS)}."
            )
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        chosen = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(DEFAULTS[name])
        ]
        return f"{type(self).__name__}({', '.join(chosen)})"

    def __sklearn_clone__(self) -> Self:
        # The usual clone would also strip the model in `like` of what it has learned.
        options = self.get_params()
        like = options.pop("like")
        return type(self)(like=like, **copy.deepcopy(options))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(sparse=True, string=True, allow_nan=True),
        )


DEFAULTS = {name: p.default for name, p in inspect.signature(Estimator).parameters.items()}


class NotFittedError(NaivelyError, AttributeError):
    """A model was asked for something before it had learned anything."""


def not_fitted() -> NotFittedError:
    """The error for a model that is not fitted. It is also scikit-learn's, where that is loaded."""
    theirs = sys.modules.get("sklearn.exceptions")
    kind = NotFittedError if theirs is None else _also(theirs.NotFittedError)
    return kind("This NaiveBayes is not fitted yet. Call fit or partial_fit first.")


@functools.cache
def _also(base: type) -> type[NotFittedError]:
    # It pickles as the plain class, since a class made here cannot be imported by name.
    reduce = {"__reduce__": lambda error: (NotFittedError, error.args)}
    return type("NotFittedError", (NotFittedError, base), reduce)
