"""The sections on what drives the answer: columns, their combinations, and words."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from naively.answer.display import DECISIVE, amount, column_names, counted, distinct, factor
from naively.assess.highlights import Highlights, InformativeTerm
from naively.assess.profiles import LINES, Profile, axis_name, lifts_and_strengths, line_names
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, card, isolated, name, note, tag
from naively.model.model import Model
from naively.model.shapes import Lookup, Shape

_CROSSES = 4
_COMBINATIONS = 9
_COLUMNS = 16
_LEADING = 3


def columns_section(model: Model, view: Highlights, names: Names) -> Iterator[Content]:
    """Nothing if no column but text is evidence."""
    visible = (profile for profile in view.profiles if _has_effect(profile, view.classes))
    if drawn := list(islice(visible, _COLUMNS)):
        if len(view.importance) > 1:
            titles, leading = column_names(model.schema), [*view.importance.items()][:_LEADING]
            listed = ", ".join(f"{isolated(titles[c])} ({p:.0%})" for c, p in leading if p >= 0.01)
            said = f"The columns that give the most evidence on held-out rows: {listed}."
            yield tag("p.verdict", said)
        rival = "the other class" if len(model.classes) == 2 else "the average other class"
        yield tag(
            "p",
            f"Every value in a row multiplies or divides the odds of a class against {rival}. ",
            tag("b.for", "×3"),
            " makes the odds three times as high, ",
            tag("b.against", "÷3"),
            " a third as high, and ×1 changes nothing. These are patterns in the data, not causes.",
            " Columns that say the same thing share the credit." if model.tuning.fitted else None,
        )
        crosses = _strongest_crosses(model, view.shapes)
        labels = {names[model.classes[number]]: number for number in view.classes}
        panels = {label: _panel(model, drawn, crosses, n, label) for label, n in labels.items()}
        yield markup.picker("Show the evidence for", panels, key="pick")
        yield markup.largest("Drawn", len(view.classes), len(model.classes))
    weaker = [profile.title for profile in view.profiles if profile not in drawn]
    yield markup.listing("Weaker, and not drawn", weaker)
    too_large = "Left out, as their evidence is too large or complex to lay out"
    yield markup.listing(too_large, distinct(view.left_out))


def _has_effect(profile: Profile, classes: Sequence[int]) -> bool:
    """Whether its chart would show any factor but ×1."""
    return any(factor(abs(profile.log_odds(n)).max(initial=0)) != factor(0) for n in classes)


def _strongest_crosses(model: Model, shapes: Sequence[Shape]) -> list[Lookup]:
    def strength(cross: Lookup) -> float:
        return float(lifts_and_strengths(model, cross.log, cross.counts.sum(axis=1))[1].sum())

    crosses = (shape for shape in shapes if isinstance(shape, Lookup) and len(shape.axes) > 1)
    # Of the crosses of the same columns, the strongest stands for all.
    by_columns: dict[frozenset[str], Lookup] = {}
    for cross in heapq.nlargest(3 * _CROSSES, crosses, key=strength):
        by_columns.setdefault(frozenset(map(axis_name, cross.axes)), cross)
    return [*by_columns.values()][:_CROSSES]


def _panel(
    model: Model, drawn: Sequence[Profile], crosses: Sequence[Lookup], number: int, label: str
) -> Iterator[Html]:
    """The charts and tables about the class with this number and name."""
    odds, dots = [profile.log_odds(number).tolist() for profile in drawn], []
    for profile, line in zip(drawn, odds, strict=True):
        common = profile.common(model.tally.total)
        dots.append((profile.title, {profile.names[at]: line[at] for at in common}))
    key = note(
        f"Before any column is read, its chance is {markup.percent(model.prior[number])}. Each dot "
        "is a value that is not rare: the longer a line, the more that column can change the "
        "answer."
    )
    yield card(f"What points to {label}", key, markup.nomogram(label, dots))
    yield note("The same, value by value, with rare ones too. Each chart has a scale of its own.")
    yield tag("div.cards.small", map(_chart, drawn, odds))
    if crosses:
        overall = float(model.tally.weights[number] / model.tally.weights.sum())
        yield tag("h3", "Columns that say more together")
        yield note(
            "The charts above already include what these add. The tables show how many training "
            f"rows of each kind were {label}, against {markup.percent(overall)} of all rows."
        )
        yield tag("div.cards", (_cross(model, each, number, label, overall) for each in crosses))


def _chart(profile: Profile, odds: list[float]) -> Html:
    hints = [f"{counted(rows, 'row')} in training" for rows in profile.rows.tolist()]
    lines, ordered, steps = [*zip(profile.names, odds, hints, strict=True)], profile.ordered, None
    if ordered > LINES:
        steps, lines = markup.steps(profile.names[:ordered], odds[:ordered]), lines[ordered:]
    elif not ordered:
        lines.sort(key=lambda line: -line[1])
    means = "The model keeps no single value, so this shows each class's mean."
    omitted = markup.not_shown(profile.omitted, "rarer or weaker value")
    return card(profile.title, steps, markup.bars(lines), note(means) if profile.means else omitted)


def _cross(model: Model, cross: Lookup, number: int, label: str, overall: float) -> Html:
    rows = cross.counts.sum(axis=1)
    shares = cross.counts[:, number] / rows
    # The combinations that are furthest from the overall share, in standard errors.
    lines = np.argsort(-np.abs(shares - overall) * np.sqrt(rows), kind="stable")[:_COMBINATIONS]
    lines = lines[np.argsort(-shares[lines], kind="stable")]
    named = zip(line_names(model, cross, lines), rows[lines], shares[lines], strict=True)
    body = ([*map(isolated, values), amount(size), share] for values, size, share in named)
    columns = distinct([axis_name(axis) for axis in cross.axes])
    return card(
        # The usual × would read as a factor here.
        " & ".join(columns),
        tag("div.combinations", markup.table([*map(isolated, columns), "Rows", label], body)),
        markup.not_shown(len(rows) - len(lines), "rarer or weaker combination"),
        wide=len(columns) > 3,
    )


def words_section(model: Model, view: Highlights, names: Names) -> Iterator[Content]:
    """Nothing if no word points to a class."""
    if not (columns := [words for words in view.words if words.telling]):
        return
    (one, many), titles = model.target.nouns, column_names(model.schema)
    yield tag(
        "p",
        f"Words and phrases that a {one} uses often, and the others seldom, most typical first. ",
        tag("b.for", "×3"),
        f" means that a row with only this in it has three times the usual odds of the {one}",
        ", leaving the encoder aside." if model.options.encoder else ".",
        " In a longer text each counts for less." if model.tuning.fitted else None,
    )
    for words in columns:
        longest = min(max(t.log_odds for terms in words.telling.values() for t in terms), DECISIVE)
        title = isolated(titles.get(words.column, words.column))
        parts = " These are parts of words, so their odds are those in the training counts."
        yield note(f"In {title}, of {counted(words.terms, 'term')}.", parts * words.are_parts)
        cards = (card(names[c], _listed(terms, longest)) for c, terms in words.telling.items())
        yield tag("div.cards.words", cards)
    yield markup.largest("Listed", len(view.classes), len(model.labels), many)
    yield markup.listing("Text columns not shown", distinct(view.more_texts))


def _listed(terms: Sequence[InformativeTerm], longest: float) -> Html:
    lines = []
    for term in terms:
        bar, odds = markup.meter(min(term.log_odds / longest, 1)), tag("b", factor(term.log_odds))
        hint = f"Counted {amount(term.count)} times in this class"
        lines.append(tag("li", tag("span", name(term.term)), bar, odds, title=hint))
    return tag("ul.bars", lines)
