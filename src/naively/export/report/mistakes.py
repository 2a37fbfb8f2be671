"""The section on mistakes: the most confident wrong answers, and what led to them."""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from naively.answer.display import DECISIVE, as_written, clipped, column_names, factor
from naively.answer.explanation import Explanation
from naively.answer.reasons import Reason
from naively.assess.metrics import Metrics, Mistake, rows_of
from naively.base.errors import inert
from naively.export.report import markup
from naively.export.report.markup import Content, Html, Names, isolated, name, note, tag
from naively.model.feature import EMPTY_CELL
from naively.model.model import Model
from naively.model.tokenizer import Tokenizer
from naively.schema import Rows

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
    quote = tag("blockquote", content, dir="auto", title=clipped(column))
    if is_whole and len(text) <= _SEARCHED:
        return quote if line else None
    worst = ", ".join([name(as_written(r.value)) for r in own if r.log_odds < 0][:_NAMED_WORDS])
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
