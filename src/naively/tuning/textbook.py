"""The plain classifier: one textbook family for each column, every weight 1."""

from __future__ import annotations

from naively.evidence.bernoulli import Bernoulli
from naively.evidence.categorical import Categorical
from naively.evidence.families import AnyEstimator
from naively.evidence.gaussian import Gaussian
from naively.evidence.multinomial import Multinomial
from naively.model import Tuning
from naively.options import Options
from naively.schema import Schema
from naively.tally.bags import Bag, Words, bag_of
from naively.tally.cells import Categories, Documents, Numbers
from naively.tally.plan import AnyFeature, Plan
from naively.text.tokenizer import Tokenizer


def textbook(schema: Schema, options: Options) -> tuple[Plan, Tuning]:
    """What a plain model counts, and how it reads the counts."""
    smoothing = 1.0 if options.smoothing is None else options.smoothing
    presence = options.text_model in ("binarized", "bernoulli")
    tokenizer = Tokenizer(ngrams=options.ngrams or 1, stop_words=options.stop_words)

    def of_terms(feature: Words | Bag) -> Multinomial | Bernoulli:
        min_count = options.min_count or 0
        if options.text_model == "bernoulli":
            return Bernoulli(feature, smoothing, min_count)
        return Multinomial(feature, smoothing, min_count, options.text_model == "complement")

    estimators: list[Multinomial | Bernoulli | Categorical | Gaussian] = []
    for column in schema.columns:
        if column.kind == "text":
            estimators.append(of_terms(Words(column.name, tokenizer, presence)))
        elif column.kind in ("category", "binary"):
            feature = Categories(column.name, binary=column.kind == "binary")
            estimators.append(Categorical(feature, smoothing))
        elif column.kind in ("number", "date"):
            estimators.append(Gaussian(Numbers(column.name)))
    if schema.names("counts"):
        estimators.append(of_terms(bag_of(schema, presence=presence)))

    plan: list[AnyFeature] = [estimator.feature for estimator in estimators]
    if options.text_model == "bernoulli":
        plan += [Documents(name) for name in schema.names("text")]
    settings: tuple[AnyEstimator, ...] = tuple(estimators)
    return tuple(plan), Tuning(estimators=settings)
