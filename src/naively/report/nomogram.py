"""The section on columns: for each class, a nomogram and a chart of every column in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from naively.display.formatting import counted, some
from naively.model import Model
from naively.report import charts
from naively.report.charts import Scale
from naively.report.markup import Content, Html, card, clipped, name, note, percent, tag
from naively.report.profiles import LINES, Profile

_COLUMNS = 16
_CROSSES = 4
_NAMED = 8


def columns_section(
    model: Model, profiles: Sequence[Profile], left_out: Sequence[str], classes: Sequence[int]
) -> Iterator[Content]:
    """Nothing if no column but text is evidence. `classes` are the numbers of those to draw."""
    own = [profile for profile in profiles if len(profile.group.columns) == 1]
    crosses = [profile for profile in profiles if len(profile.group.columns) > 1]
    if drawn := sorted(own[:_COLUMNS] + crosses[:_CROSSES], key=lambda profile: -profile.strength):
        rival = "the other class" if len(model.classes) == 2 else "the average other class"
        yield tag(
            "p",
            f"Every value in a row multiplies or divides the odds of a class against {rival}. ",
            tag("b.for", "×3"),
            " makes the odds three times as high, ",
            tag("b.against", "÷3"),
            " a third as high, and ×1 changes nothing. These are patterns in the data, not causes.",
        )
        # With two classes, the rarer is usually the one of interest.
        order = classes[::-1] if len(model.classes) == 2 else classes
        options = (tag("option", clipped(model.classes[number])) for number in order)
        picker = tag("select", options, id="pick", autocomplete="off")
        yield tag("label.pick", "Show the evidence for ", picker)
        for number in order:
            yield tag("div.panel", _panel(model, drawn, number), hidden=number != order[0])
        if len(classes) < len(model.classes):
            yield note(f"Drawn for the {len(classes)} largest of {len(model.classes):,} classes.")
    if weaker := [profile.title for profile in own[_COLUMNS:] + crosses[_CROSSES:]]:
        yield note(f"Weaker, and not drawn: {some(weaker, _NAMED)}.")
    if left_out:
        names = some([*map(clipped, left_out)], _NAMED)
        yield note(f"Left out, as their evidence is too large or complex to lay out: {names}.")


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
    yield note("The same, value by value. Each chart has a scale of its own.")
    pairs = list(zip(drawn, odds, strict=True))
    singles = (_chart(model, p, o) for p, o in pairs if len(p.group.columns) == 1)
    yield tag("div.cards.small", singles)
    if crosses := [_chart(model, p, o) for p, o in pairs if len(p.group.columns) > 1]:
        yield note("Some columns say more together. This counts on top of what each says alone.")
        yield tag("div.cards", crosses)


def _chart(model: Model, profile: Profile, odds: list[float]) -> Html:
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
    if ordered > LINES and model.options.plain:
        caveat = "From a bell curve for each class, which may reach past the real values."
        content.append(note(caveat))
    if profile.omitted:
        content.append(note(f"Not shown: {counted(profile.omitted, 'rarer or weaker value')}."))
    return card(profile.title, content)
