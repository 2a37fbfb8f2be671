"""The section on words: the most informative terms of each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from naively.display.formatting import amount, counted, some
from naively.model import Model
from naively.report.charts import meter
from naively.report.markup import DECISIVE, Content, Html, card, clipped, factor, name, note, tag
from naively.report.naming import Names, column_names
from naively.summarising.informative import InformativeTerm, informative_terms, listed_lexicons
from naively.summarising.label_terms import top_terms

_COLUMNS = 5
_WORDS = 8


def words_section(model: Model, classes: Sequence[int], names: Names) -> Iterator[Content]:
    """Nothing if the model reads no words. `classes` are the numbers of those to list."""
    lexicons = listed_lexicons(model.without_guesses)
    if not lexicons:
        return
    one, many = ("label", "labels") if model.schema.multilabel else ("class", "classes")
    yield tag(
        "p",
        f"Words and phrases that a {one} uses often, and the others seldom, most typical first. ",
        tag("b.for", "×3"),
        f" means that this one alone makes the odds of the {one} three times as high.",
        " In a longer text each counts for less." if model.tuning.fitted else None,
    )
    titles = column_names(model.schema)
    for lexicon, found in zip(lexicons[:_COLUMNS], _terms(model, classes), strict=False):
        longest = min(max((t.log_odds for terms in found for t in terms), default=1), DECISIVE)
        title = titles.get(lexicon.column, lexicon.column)
        yield note("In ", name(title), f", of {counted(lexicon.size, 'term')}:")
        cards = (
            card(name(names[model.labels[number]]), _listed(terms, longest))
            for number, terms in zip(classes, found, strict=True)
        )
        yield tag("div.cards.words", cards)
    if len(classes) < len(model.labels):
        yield note(f"Listed for the {len(classes)} largest of {len(model.labels):,} {many}.")
    if rest := [clipped(lexicon.column) for lexicon in lexicons[_COLUMNS:]]:
        yield note(f"Text columns that are not shown: {some(rest, _COLUMNS)}.")


def _terms(model: Model, classes: Sequence[int]) -> Iterator[Sequence[Sequence[InformativeTerm]]]:
    """For each text column, the terms of each of these classes."""
    if model.schema.multilabel:
        return ([*each.telling.values()] for each in top_terms(model.without_guesses, classes))
    lexicons = listed_lexicons(model.without_guesses)
    return (informative_terms(lexicon, classes, _WORDS) for lexicon in lexicons)


def _listed(terms: Sequence[InformativeTerm], longest: float) -> Html:
    lines = [
        tag(
            "li",
            tag("span", name(term.term)),
            meter(min(term.log_odds / longest, 1)),
            tag("b", factor(term.log_odds)),
            title=f"Counted {amount(term.count)} times in this class",
        )
        for term in terms
    ]
    return tag("ul.bars", lines) if lines else note("No word points to this class.")
