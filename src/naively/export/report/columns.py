"""The sections on evidence: the columns and words behind the answers, and the worst mistakes."""

import bisect
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from naively.answer import display
from naively.answer.display import DECISIVE, amount, column_names, counted, distinct, factor
from naively.answer.explanation import Explanation
from naively.answer.reasons import Reason
from naively.assess.highlights import Highlights, InformativeTerm
from naively.assess.metrics import Metrics, Mistake, rows_of
from naively.assess.profiles import LINES, Profile, axis_name, lifts_and_strengths, line_names
from naively.base.errors import inert
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, card, isolated, name, note, tag
from naively.model import Model, Tokenizer
from naively.model.shapes import Lookup, Shape
from naively.model.tally import EMPTY_CELL
from naively.schema import Rows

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


_MISTAKES = 10
_TEXT_COLUMNS = 3
# A longer text is cut to its opening and the passages that misled most, within its searched start.
_PASSAGE, _PASSAGES, _SEARCHED = 175, 4, 200_000
_NAMED_WORDS = 5
_LISTED = 6
_MAX_LOG_ODDS = 2 * DECISIVE
# A word's shade goes by its share of the strongest evidence in its row.
_SHADES = (0.08, 0.25, 0.55)

# Some of a text, and its log odds.
_Piece: TypeAlias = tuple[str, float]


def mistakes_section(model: Model, metrics: Metrics, names: Names) -> Iterator[Content]:
    if not metrics.mistakes:
        yield tag("p", "The model got every one of these rows right.")
        return
    tokenizers = word_tokenizers(model)
    yield tag(
        "p",
        "The wrong answers that the model was surest of. Check their labels too. "
        "Evidence pulled either ",
        tag("mark.against.shade2", "towards the wrong answer"),
        " or ",
        tag("mark.for.shade2", "towards the label"),
        ". ×2 doubles the odds of the label.",
        " Darker words pulled harder." if tokenizers else None,
    )
    cards = (_card(model, mistake, names, tokenizers) for mistake in metrics.mistakes[:_MISTAKES])
    yield tag("div.cards", cards)
    yield markup.not_shown(len([*tokenizers][_TEXT_COLUMNS:]), "more text column")


def _card(model: Model, mistake: Mistake, names: Names, texts: Mapping[str, Tokenizer]) -> Html:
    """Positive log odds favour the label."""
    row, is_known = Rows(model.schema, rows_of([mistake])), model.classes.find([mistake.label]) >= 0
    # A class that the model never saw has no evidence, so the runner-up stands in for it.
    rival = mistake.label if is_known else Explanation(model, row).runner_up
    why = Explanation(model, row, positive=rival)
    answer = tag("span.against", names[mistake.predicted])
    label = tag("span.for", names[mistake.label])
    # The folders above a file are of no use to a reader, and may be private.
    place = mistake.place.replace("\\", "/").rpartition("/")[2]
    content: list[Content] = [note(f"{markup.chance(mistake.probability)} sure · {name(place)}")]
    for column in list(texts)[:_TEXT_COLUMNS]:
        content.append(_quoted(column, row.cell(column, 0), texts[column], why.reasons))
    content += _cells(model, [r for r in why.reasons if r.column not in texts and r.log_odds])
    if why.note:
        content.append(note(f"This answer does not rest on the row: {why.note}."))
    if not is_known:
        said = f"This label was not in training, so the answer is compared with {names[why.label]}."
        content.append(note(said))
    return markup.card(["Answered ", answer, ", labelled ", label], content)


def _cells(model: Model, reasons: Sequence[Reason]) -> Iterator[Content]:
    titles, lines = column_names(model.schema), []
    for reason in reasons[:_LISTED]:
        column, value = titles.get(reason.column, reason.column), reason.value or EMPTY_CELL
        if factor(reason.log_odds) != factor(0):
            lines.append((f"{isolated(column)}: {name(value)}", reason.log_odds, None))
    yield markup.bars(lines)
    yield markup.not_shown(len(reasons[_LISTED:]), "weaker reason")


def _quoted(column: str, text: str, tokenizer: Tokenizer, found: Sequence[Reason]) -> Content:
    """A text with its words coloured. Of a long one, only some passages."""
    own = [r for r in found if r.column == column]
    line = inert(" ".join(text[:_SEARCHED].split()))
    passages = _passages(word_evidence(tokenizer, line, own))
    is_whole = len(line) <= _PASSAGE * (_PASSAGES + 1)
    pulls = [sum(min(odds, 0) for _, odds in passage) for passage in passages]
    ranked = sorted(range(len(passages)), key=lambda at: (at > 0, pulls[at]))
    shown = sorted(ranked if is_whole else ranked[:_PASSAGES])
    strongest = max((abs(odds) for at in shown for _, odds in passages[at]), default=0)
    content: list[Content] = []
    for at in shown:
        for piece, odds in passages[at]:
            shade = bisect.bisect(_SHADES, abs(odds) / (strongest or 1))
            kind = f"mark.{markup.side(odds)}.shade{shade}"
            content.append(tag(kind, piece, title=factor(odds)) if shade else piece)
        if at + 1 < len(passages) and at + 1 not in shown:
            content.append(" … ")
    quote = tag("blockquote", content, dir="auto", title=display.clipped(column))
    if is_whole and len(text) <= _SEARCHED:
        return quote if line else None
    worst = ", ".join(
        [name(display.as_written(r.value)) for r in own if r.log_odds < 0][:_NAMED_WORDS]
    )
    misleading = worst and f" The most misleading: {worst}."
    return quote, note(f"From {len(text):,} characters, all of which count.", misleading)


def _passages(pieces: Sequence[_Piece]) -> list[list[_Piece]]:
    """The pieces in runs of about equal length. One that is too long for that is split."""
    passages, size = list[list[_Piece]](), _PASSAGE
    for text, odds in pieces:
        for part in (text[start : start + _PASSAGE] for start in range(0, len(text), _PASSAGE)):
            if size >= _PASSAGE:
                passages.append([])
                size = 0
            passages[-1].append((part, odds))
            size += len(part)
    return passages


def word_tokenizers(model: Model) -> dict[str, Tokenizer]:
    """For each text column, what finds the words and phrases that its reasons name."""
    found: dict[str, Tokenizer] = {}
    for vocabulary in (lexicon.vocabulary for lexicon in model.lexicons()):
        if each := vocabulary.feature.tokenizer:
            found.setdefault(vocabulary.name, each.words_only() if each.characters else each)
    return found


def word_evidence(tokenizer: Tokenizer, text: str, reasons: Iterable[Reason]) -> list[_Piece]:
    """The text as words and what lies between. A reason's log odds are split among its words."""
    # Clipped, since one word's terms may have infinite log odds of both signs.
    terms = {r.value: min(max(r.log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS) for r in reasons}
    words, spans = tokenizer.spans(text), tokenizer.term_spans(text)
    starts, odds = [start for start, _, _ in words], [0.0] * len(words)
    repeats = Counter(term for _, _, term in spans)
    for start, end, term in spans:
        inside = range(bisect.bisect_left(starts, start), bisect.bisect_left(starts, end))
        for word in inside:
            odds[word] += terms.get(term, 0) / repeats[term] / len(inside)
    pieces, done = [], 0
    for (start, end, _), each in zip(words, odds, strict=True):
        if start >= done:
            pieces += [(text[done:start], 0.0), (text[start:end], each)]
            done = end
    return [piece for piece in (*pieces, (text[done:], 0.0)) if piece[0]]
