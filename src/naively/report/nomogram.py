"""The section on columns: for each class, a nomogram and a chart of every column in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from naively.display.formatting import counted, some
from naively.model import Model
from naively.report import charts
from naively.report.charts import Scale
from naively.report.combinations import cross_cards, strongest_crosses
from naively.report.groups import Group
from naively.report.markup import (
    Content,
    Html,
    card,
    clipped,
    factor,
    name,
    note,
    percent,
    picker,
    tag,
)
from naively.report.naming import Names
from naively.report.profiles import LINES, Profile

_COLUMNS = 16
_NAMED = 8


def columns_section(
    model: Model,
    profiles: Sequence[Profile],
    groups: Sequence[Group],
    left_out: Sequence[str],
    classes: Sequence[int],
    names: Names,
) -> Iterator[Content]:
    """Nothing if no column but text is evidence. `classes` are the numbers of those to draw."""
    visible = (profile for profile in profiles if _has_effect(profile, classes))
    if drawn := list(islice(visible, _COLUMNS)):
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
        crosses, panels = strongest_crosses(model, groups), list[tuple[str, Content]]()
        for number in classes:
            label = names[model.classes[number]]
            panel = _panel(model, drawn, number, label), cross_cards(model, crosses, number, label)
            panels.append((label, panel))
        yield picker("Show the evidence for", panels, key="pick")
        if len(classes) < len(model.classes):
            yield note(f"Drawn for the {len(classes)} largest of {len(model.classes):,} classes.")
    if weaker := [profile.title for profile in profiles if profile not in drawn]:
        yield note(f"Weaker, and not drawn: {some(weaker, _NAMED)}.")
    if left_out:
        listed = some([*map(clipped, left_out)], _NAMED)
        yield note(f"Left out, as their evidence is too large or complex to lay out: {listed}.")


def _has_effect(profile: Profile, classes: Sequence[int]) -> bool:
    """Whether its chart would show any factor but ×1."""
    return any(factor(abs(profile.log_odds(n)).max(initial=0)) != factor(0) for n in classes)


def _panel(model: Model, drawn: Sequence[Profile], number: int, label: str) -> Iterator[Html]:
    odds = [profile.log_odds(number).tolist() for profile in drawn]
    scale = Scale.holding(each for line in odds for each in line)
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
    yield note("The same, value by value. Each chart has a scale of its own.")
    yield tag("div.cards.small", map(_chart, drawn, odds))


def _chart(profile: Profile, odds: list[float]) -> Html:
    names, ordered, content = profile.names, profile.ordered, []
    scale, lines = Scale.holding(odds), list(range(len(names)))
    if ordered > LINES:
        content.append(charts.steps(scale, names[:ordered], odds[:ordered]))
        lines = lines[ordered:]
    elif not ordered:
        lines.sort(key=lambda line: -odds[line])
    if lines:
        hints = [f"{counted(rows, 'row')} in training" for rows in profile.rows.tolist()]
        content.append(charts.bars(scale, ((names[n], odds[n], hints[n]) for n in lines)))
    if profile.means:
        content.append(note("The model keeps no single value, so this shows each class's mean."))
    if profile.omitted:
        content.append(note(f"Not shown: {counted(profile.omitted, 'rarer or weaker value')}."))
    return card(profile.title, content)
