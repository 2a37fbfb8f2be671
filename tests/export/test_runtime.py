"""The JavaScript that reads text and cells, against the kernel and the Python that it follows."""

import json
import math
import random
import sys
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings

from naively.export.javascript import bundle
from naively.model.tokenizer import Tokenizer
from naively.schema import dates, numbers
from naively.schema.coding import canonical
from naively.schema.columns import CellError, Column
from naively.schema.parsing import parse
from tests.export.node import RUNTIME, needs_node, run, run_source
from tests.kernel import strategies

pytestmark = needs_node

TERMS = f"""
const {{ Unicode }} = await import({json.dumps((RUNTIME / "unicode.mjs").as_uri())});
const tables = readFileSync({json.dumps(str(RUNTIME / "unicode.json"))});
const unicode = new Unicode(JSON.parse(tables));
return given.map(([settings, text]) => {{
  const tokenizer = new module.Tokenizer(settings, unicode), terms = [];
  tokenizer.eachTerm(tokenizer.tokens(text), (term) => terms.push(term));
  return terms;
}});
"""
CELLS = bundle("runtime/cells.mjs") + "export { CellReader };"
READ = """
const reader = new module.CellReader([]);
return given.map(([form, column, cell]) => {
  try {
    return reader[form](cell, column);
  } catch (error) {
    if (error.name !== "CellError") throw error;
    return "refused";
  }
});
"""


def assert_same_terms(cases):
    # JSON joins two lone surrogates into a pair, as a JavaScript string does.
    cases = [(tokenizer, json.loads(json.dumps(text))) for tokenizer, text in cases]
    found = run(RUNTIME / "tokenizer.mjs", TERMS, msgspec.to_builtins(cases))
    for (tokenizer, text), terms in zip(cases, found, strict=True):
        expected = [term.removeprefix("\x1f") for term in tokenizer.terms(text)]
        assert Counter(terms) == Counter(expected), (tokenizer, ascii(text[:300]))


def test_terms_are_the_kernels():
    cases, dice = [], random.Random(0)

    @settings(max_examples=30)
    @given(strategies.tokenizers)
    def collect(tokenizer):
        for length in range(20):
            cases.append((tokenizer, "".join(dice.choices(strategies.PIECES, k=2 * length))))

    collect()
    assert_same_terms(cases)


@pytest.mark.slow
def test_every_character_splits_as_in_the_kernel_whatever_the_engines_unicode():
    codes = [*range(0x20000), *range(0x2F800, 0x2FA20), *range(0xE0000, 0xE1000)]
    codes += range(0x20000, sys.maxunicode, 257)
    tokenizer = Tokenizer(punctuation=True, version=2, unaccented=True)
    # Between two marks, a newer mark would be reordered, and a newer letter composed.
    texts = [f"a\u0301{chr(code)}\u0323{chr(code)} " for code in codes]
    starts = range(0, len(texts), 20)
    assert_same_terms([(tokenizer, "".join(texts[at : at + 20])) for at in starts])


def assert_same_numbers(columns, cells):
    cases = [(column, cell) for column in columns for cell in cells]
    sent = [("number", msgspec.to_builtins(column), cell) for column, cell in cases]
    outcomes = Counter()
    for (column, cell), found in zip(cases, run_source(CELLS, READ, sent), strict=True):
        try:
            value = float(parse([cell], column, ())[0])
            expected = None if math.isnan(value) else pytest.approx(value, rel=1e-15)
        except CellError:
            expected = "refused"
        assert found == expected, (column, cell)
        outcomes[found == "refused"] += 1
    assert min(outcomes[True], outcomes[False]) > len(cases) / 10


def combinations(count, *parts):
    """Random texts of one choice from each part, in which | separates the choices."""
    dice, choices = random.Random(0), [part.split("|") for part in parts]
    return sorted({"".join(map(dice.choice, choices)) for _ in range(count)})


def test_numbers_are_read_as_in_python():
    before = "|" * 12 + "-|+|−|(|$|-$|£ |+ £|€|USD |Rs.|CR | |￥|–|'-|kr |R |RM|\u200e"
    digits = "7|12|0.5|.5|5.|1,5|29,85|1,234|1.234|1,234.50|1.234,50|12,34,567|1 234|1’234.5|20.50"
    digits += "|1e3|1e999|１２．５|1,23,4|007|.|1_000|0x10|inf|١٢٫٥|۱۲٪|20.50|7,25"
    after = "|" * 12 + "%| %|)| kg|kg.| kgs|k| CR| dr|Dr.|-|+|.-| €|-month| kg-| km/h|\x85"
    after += "| C|D| S| H| DB| dB|(Cr)| (Dr.)| Debit| credit"
    cells = [*combinations(3000, before, digits, after), "$ -", "- €", "-$"]
    cells += [*numbers.GAPS, *numbers.ANSWERS, "N/A", "TRUE", "1.0", "9" * 301]
    columns = [
        Column("x", "number"),
        Column("x", "number", spelling="comma", unit="kg"),
        Column("x", "number", spelling="point", minus="CR", unit="USD", asked=True),
        Column("x", "number", minus="D", unit="R"),
        Column("x", "number", minus="S", unit="kr"),
    ]
    assert_same_numbers(columns, cells)
    answers = [
        *numbers.GAPS,
        *numbers.ANSWERS,
        "YES",
        "1.0",
        "2",
        "maybe",
        "0.5",
        "on",
        "-1",
        "no!",
    ]
    assert_same_numbers([Column("x", "binary", asked=True)], answers)


def test_dates_are_read_as_in_python():
    days = "2024-03-10|2024/11/3|1969.12.31|20240229|2023-02-29|2024年3月5日|5 Mar 2024|0001-01-01"
    days += (
        "|Tue, 5th March 24|Sept. 5, 2024|05/06/2024|13/06/24|6-13-70|1.2.10|01.02.10|5 Foo 2024"
        "|05Mar2024|Mar-05-2024|2024-Mar-05|2024. 3. 5.|5. 3. 2024|2024년 3월 5일|Mon, 13/06/2024"
    )
    times = "||T02:30| 01:30:15.25|, 8:11 PM| at 12 a.m.|:13:00:00| 24:00| 9:60"
    times += "|T140509Z| 14.05| 14h05| 2.05.09.5 PM|, 14:05 Uhr"
    places = "||||||Z|+01:00| -0530| GMT+0100 (CET)| +01 XYZ| ET| (PT)| Europe/Rome| No/Where| est"
    cells = combinations(400, days, times, places)
    cells += [f"2024-07-01 12:00 {name}" for name in (*dates._HOURS, *dates._REGIONS)]
    cells += ["Tue Mar  5 13:00:00 EST 2024", "8:11 PM 04/08/2023", "45557", "45557,25", "NaT"]
    cells += ["1700000000", "1700000000123", "2024-03-10 02:30 ET", "2024-11-03 01:30 ET"]
    formats = [
        {},
        {"spelling": "dmy"},
        {"spelling": "mdy"},
        {"layout": "excel"},
        {"layout": "unix"},
    ]
    assert_same_numbers([Column("x", "date", **each) for each in formats], cells)


def test_categories_are_compared_as_in_python():
    cells = [" a ", "1.0", "+1", "-0", "01", "1.10", "TRUE", "e\u0301", "\ufeffa\x1c", "\xa0", None]
    cells += [1, 1.0, -0.0, 0.1, 1e-5, 1.5e-10, 1e22, 123456.789, True]
    sent = [("category", {"name": "x"}, cell) for cell in cells]
    assert run_source(CELLS, READ, sent) == [*map(canonical, cells)]
