"""The section on columns: for each class, a nomogram and a chart of every column in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from naively.analysis.blocks import counted, some
from naively.export.report import charts
from naively.export.report.charts import Scale
from naively.export.report.markup import Content, Html, card, clipped, name, note, tag
from naively.export.report.profiles import LINES, Profile
from naively.export.report.wording import percent
from naively.model import Model

_COLUMNS = 16
_JOINS = 4
_NAMED = 8


def columns_section(
    model: Model, profiles: Sequence[Profile], oversized: Sequence[str], classes: Sequence[int]
) -> Iterator[Content]:
    """Nothing if no column but text is evidence. `classes` are the numbers of those to draw."""
    own = [profile for profile in profiles if len(profile.group.columns) == 1]
    joins = [profile for profile in profiles if len(profile.group.columns) > 1]
    if drawn := own[:_COLUMNS] + joins[:_JOINS]:
        rival = "the other class" if len(model.classes) == 2 else "the average other class"
        yield tag(
            "p",
            f"Every value in a row multiplies or divides the odds of a class against {rival}. ",
            tag("b.for", "×3"),
            " makes the odds three times as high, ",
            tag("b.against", "÷3"),
            " a third as high, and ×1 changes nothing. These are patterns in the data, not causes.",
        )
        # With two classes, the rarer is usually the one that is looked for.
        order = classes[::-1] if len(model.classes) == 2 else classes
        options = (tag("option", clipped(model.classes[number])) for number in order)
        picker = tag("select", options, id="pick", autocomplete="off")
        yield tag("label.pick", "Show the evidence for ", picker)
        for number in order:
            yield tag("div.panel", _panel(model, drawn, number), hidden=number != order[0])
        if len(classes) < len(model.classes):
            yield note(f"Drawn for the {len(classes)} largest of {len(model.classes):,} classes.")
    if weaker := [profile.title for profile in own[_COLUMNS:] + joins[_JOINS:]]:
        yield note(f"Weaker, and not drawn: {some(weaker, _NAMED)}.")
    if oversized:
        names = some([*map(clipped, oversized)], _NAMED)
        yield note(f"Left out, as there are too many values and classes to lay out: {names}.")


def _panel(model: Model, drawn: Sequence[Profile], number: int) -> Iterator[Html]:
    odds = [profile.log_odds(number).tolist() for profile in drawn]
    scale, label = Scale.holding(each for line in odds for each in line), model.classes[number]
    head = tag(
        "li.head",
        tag("strong"),
        tag("span.against", "← against ", name(label)),
        charts.ruler(scale),
        tag("span.for", "for ", name(label), " →"),
    )
    lines = (
        tag("li", tag("strong", profile.title), charts.span(scale, profile.names, line))
        for profile, line in zip(drawn, odds, strict=True)
    )
    yield card(
        ["What points to ", name(label)],
        note(
            f"Before any column is read, its chance is {percent(model.prior[number])}. Each dot is "
            "a value: the longer a line, the more that column can change the answer."
        ),
        tag("ul.nomogram", head, lines),
    )
    cards = (_chart(model, each, scale, line) for each, line in zip(drawn, odds, strict=True))
    yield tag("div.cards.small", cards)


def _chart(model: Model, profile: Profile, scale: Scale, odds: list[float]) -> Html:
    names, ordered, content = profile.names, profile.ordered, []
    lines = list(range(len(names)))
    bell = ordered > LINES and model.options.plain
    if ordered > LINES:
        content.append(charts.steps(scale, names[:ordered], odds[:ordered]))
        lines = lines[ordered:]
    elif not ordered:
        lines.sort(key=lambda line: -odds[line])
    if lines:
        hints = [f"{counted(rows, 'row')} in training" for rows in profile.rows.tolist()]
        content.append(charts.bars(scale, ((names[n], odds[n], hints[n]) for n in lines)))
    if bell:
        content.append(
            note("From a bell curve for each class, which may reach past the real values.")
        )
    if len(profile.group.columns) > 1:
        content.append(note("Read together. This counts on top of each column alone."))
    if profile.omitted:
        content.append(note(f"Not shown: {counted(profile.omitted, 'value')} of less effect."))
    return card(profile.title, content)
