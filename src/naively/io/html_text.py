"""The text of HTML as its reader sees it.

`html.parser` takes quadratic time on some malformed markup, which anyone can send. Each pattern
here passes over the text once.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

_CODE = re.compile(r"<!--.*?(?:--!?>|\Z)|<(script|style)\b(.*?)(?:</\1[^<>]*>|\Z)", re.I | re.S)
_TAG = re.compile(r"<(?=[a-z/!?])(/?)(\w*+)([^<>]*+)>", re.I)
# Allows a ">" in a quoted value. Older models, which count hidden text, keep using `_TAG`.
_WHOLE_TAG = re.compile(
    r"""<(?=[a-z/!?])(/?)(\w*+)((?:[^<>=]++|="[^<"]*+"|='[^<']*+'|=)*+|[^<>]*+)>""", re.I
)
# These start a new line or cell. Any other tag may stand inside a word, as in V<b>ia</b>gra.
_BREAKS = frozenset(
    "address article blockquote br center dd div dl dt footer form h1 h2 h3 h4 h5 h6 header hr img "  # noqa: SIM905
    "input li ol option p pre section table td th title tr ul".split()
)
_VOID = frozenset({"", "area", "base", "br", "col", "hr", "img", "input", "link", "meta", "wbr"})
_DEFAULT_STYLE = "datalist,iframe,noembed,noframes,template,title {display: none} a {color: blue}"
_CLOSED_BY_THE_NEXT = frozenset({"dd", "dt", "li", "option", "p", "td", "th", "tr"})
# Python refuses to convert an integer of thousands of digits.
_LONG_REFERENCE = re.compile(r"&#0*+(\d{1,8})\d*+")

_MAY_STYLE = re.compile(r"""[\s/"'](?:style|(?:bg)?color|background|hidden|class|id|text)\b""")
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S*+))?""")
# The attributes of a style sheet that applies only in print, or only on some screens.
_SOME_MEDIA = re.compile(r"""[^>]*\smedia\s*+=\s*+["']?+(?!(?:only )?(?:screen|all)?["',>])""")
# Selectors and their declarations. A block such as @media is passed over, unless it always applies.
_RULE = re.compile(r"@[^{;]*+(?:\{(?:[^{}]*+\{[^{}]*+\})*+)?|([^{};@]++)(?:\{([^{}]*+))?")
_NOT_STYLE = re.compile(r"/\*.*?(?:\*/|\Z)|!important|<!--|-->|@media (?:screen|all) ?\{", re.S)
# Names, classes, ids and attributes, of an element and of those that it is inside.
_SELECTOR = re.compile(r"(?:[\w.#*> -]|\[[\w=-]++\]){1,200}")
_STEP = re.compile(r"[.#]?[\w-]+|[*> ]|\[.*?\]")
# The most selectors that an element follows at once, so that no sheet makes the work quadratic.
_MOST_MATCHES = 64
_PROPERTY = re.compile(
    r"(?<![^;])(display|visibility|opacity|overflow|(?:max-)?(?:height|width)|font(?:-size)?|color"
    r"|background(?:-color|-image)?|(?:margin-)?(?:left|top)|right|text-indent|clip|transform)"
    r":([^;]{0,40})"
)
_AS_STYLE = {"color": "color", "text": "color", "bgcolor": "background", "background": "background"}
_OFFSETS = ("left", "top", "right", "margin-left", "margin-top", "text-indent")
_NOTHING = re.compile(r"(?:0?\.0\d*|0|1px)[a-z%]*|scale[xy]?\(0\)|rect\((?:[01](?:px)?,?){4}\)")
_TINY = re.compile(r"(?:0?\.0\d*|0)(?![.\d])|[0-2]?(?:\.\d+)?p[xt]|0?\.1\d*r?em|1?\d%")
_FAR_OFF = re.compile(r"-\d{3}")
_RGB = re.compile(r"rgba?\((\d+),(\d+),(\d+)(,0[.0]*\))?")
_HEX = re.compile(r"[\da-f]{6}")
_WHITE = re.compile(r"(?:ghost|floral)?white(?:smoke)?|snow|ivory|azure|hsl\(.*,(?:9[5-9]|100)%\)")


class _Rule(NamedTuple):
    # The selector's ids, classes and names, and its place in the sheet. The highest wins.
    rank: tuple[int, ...]
    properties: dict[str, str]


# A selector's steps: `div.a > b` is (".a", "div", ">", "b"), and a space leads to any depth.
_Selector = tuple[str, ...]
_Rules = dict[_Selector, _Rule]


class _Look(NamedTuple):
    """How an element shows its text. An inner element may undo all but `is_gone`."""

    is_seen: bool = True
    is_gone: bool = False
    visibility: str = ""
    size: str = ""
    colour: str = "000"
    background: str = "fff"
    # The starts of selectors that an element inside may go on with, such as "div " or "p >".
    scopes: tuple[_Selector, ...] = ((),)


def html_text(markup: str, *, hidden_too: bool = False) -> str:
    """A page's text on one line, without comments, scripts and whatever a style hides."""
    styles = (code.lower() for name, code in _CODE.findall(markup) if name.lower() == "style")
    sheet = "".join(style.partition(">")[2] for style in styles if not _SOME_MEDIA.match(style))
    inside, by_attribute = _styler(sheet), "[" in sheet
    first, *pieces = (_TAG if hidden_too else _WHOLE_TAG).split(_CODE.sub("", markup))
    # These two elements are there even if their tags are not.
    page = _Look() if hidden_too else inside(inside(_Look(), "html", ""), "body", "")
    texts, elements, opened = [first], [("", page)], Counter[str]()
    for closing, written, attributes, text in zip(*[iter(pieces)] * 4, strict=True):
        name = written.lower()
        if elements[-1][0] == "p" != name and name in _BREAKS and name not in _VOID:
            opened[elements.pop()[0]] -= 1
        if closing or (name == elements[-1][0] and name in _CLOSED_BY_THE_NEXT):
            still_open = opened[name] - 1
            while opened[name] > still_open >= 0:
                opened[elements.pop()[0]] -= 1
        if not (closing or hidden_too or name in _VOID):
            styled = _MAY_STYLE.search(lower := attributes.lower()) or by_attribute
            elements.append((name, inside(elements[-1][1], name, lower if styled else "")))
            opened[name] += 1
        texts += " " * (name in _BREAKS), text * elements[-1][1].is_seen
    return " ".join(unescaped("".join(texts)).split())


def unescaped(markup: str) -> str:
    return html.unescape(_LONG_REFERENCE.sub(r"&#\1", markup))


@lru_cache(maxsize=16)
def _styler(sheet: str) -> Callable[[_Look, str, str], _Look]:
    """`_inside` under a page's style sheet. Most pages have none, and the same few elements."""
    return lru_cache(maxsize=1024)(partial(_inside, rules=_rules(_DEFAULT_STYLE + sheet)))


def _rules(sheet: str) -> _Rules:
    """The rule that a style sheet gives each selector. Every start of a selector is a key too."""
    rules: _Rules = {}
    for at, (selectors, declarations) in enumerate(_RULE.findall(_NOT_STYLE.sub("", sheet))):
        properties = _properties(declarations)
        for steps in map(_steps, selectors.split(",") if properties else ()):
            for length in range(len(steps) + 1):
                rules.setdefault(steps[:length], _Rule((), {}))
            marks = [step[0].replace("[", ".") for step in steps]
            rank = marks.count("#"), marks.count("."), sum(map(str.isalpha, marks)), at
            rules[steps] = _Rule(rank, rules[steps].properties | properties)
    return rules


def _steps(selector: str) -> _Selector:
    """No steps, which no element matches, for a selector of any other kind."""
    selector = re.sub("[\"']|(?<=>) | (?=>)", "", " ".join(selector.split()))
    parts = re.split("([ >])", selector) if _SELECTOR.fullmatch(selector) else ()
    return tuple(step for part in parts for step in sorted(_STEP.findall(part)))


def _properties(declarations: str) -> dict[str, str]:
    return dict(_PROPERTY.findall("".join(_NOT_STYLE.sub("", declarations).split())))


def _matched(scopes: Sequence[_Selector], own: set[str], rules: _Rules) -> list[_Selector]:
    """The selectors that end at an element with this name, id and classes, lowest rank first."""
    found = [*scopes]
    for step in sorted(own):
        found += [(*start, step) for start in found[:_MOST_MATCHES] if (*start, step) in rules]
    return sorted(found[len(scopes) :], key=lambda selector: rules[selector].rank)


def _inside(outer: _Look, name: str, attributes: str, rules: _Rules) -> _Look:
    """The look of an element with these attributes."""
    given = {key: unescaped(value.strip("\"'")) for key, value in _ATTRIBUTE.findall(attributes)}
    style = {_AS_STYLE[key]: value[:40] for key, value in given.items() if key in _AS_STYLE}
    own = {"*", name, f"#{given.get('id')}", *(f".{x}" for x in given.get("class", "").split())}
    own |= {step for key, value in given.items() for step in (f"[{key}]", f"[{key}={value}]")}
    scopes = [scope for scope in outer.scopes if ">" not in scope[-1:]]
    for selector in _matched(outer.scopes, own, rules):
        style |= rules[selector].properties
        scopes += [(*selector, mark) for mark in " >" if (*selector, mark) in rules]
    style |= _properties(given.get("style", ""))
    is_gone = outer.is_gone or "hidden" in given or _is_gone(style)
    visibility = style.get("visibility", outer.visibility)
    size = style.get("font-size") or style.get("font") or outer.size
    colour = _colour(style.get("color") or outer.colour)
    layers = (_colour(style.get(f"background{part}", "")) for part in ("-image", "", "-color"))
    background = next((x for x in layers if x not in ("", "none", "transparent")), outer.background)
    is_faint = colour in (background, "transparent") or _TINY.match(size)
    is_seen = not (is_gone or is_faint or visibility in ("hidden", "collapse"))
    within = tuple(dict.fromkeys(scopes))[: _MOST_MATCHES // 2]
    return _Look(is_seen, is_gone, visibility, size, colour, background, within)


def _is_gone(style: Mapping[str, str]) -> bool:
    """Whether an element is not drawn, or is clear, or has no room, or is off the page."""
    sizes = ("height", "max-height", "width", "max-width") * (style.get("overflow") == "hidden")
    return style.get("display") == "none" or any(
        (key in (*sizes, "opacity", "clip", "transform") and _NOTHING.fullmatch(value))
        or (key in _OFFSETS and _FAR_OFF.match(value))
        for key, value in style.items()
    )


def _colour(written: str) -> str:
    """One hexadecimal digit a channel, so that shades which look alike are equal."""
    if rgb := _RGB.match(written):
        return "transparent" if rgb[4] else "".join(f"{int(rgb[at]) >> 4:x}" for at in (1, 2, 3))
    plain = "fff" if _WHITE.fullmatch(written) else written.removeprefix("#")
    return plain[::2] if _HEX.fullmatch(plain) else plain.replace("black", "000")
