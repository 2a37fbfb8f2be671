"""The query gives what `predict` gives, on real databases."""

import itertools
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from naively import NaiveBayes, NaivelyError
from naively.io.labels import with_target
from naively.io.memory import from_memory
from naively.model.crosses import MAX_CROSSED, CrossLift, Discretizer, FeatureCross
from naively.model.model import Model, Tuning
from naively.model.tally import Tally
from naively.schema import Rows
from naively.schema.labels import labelled

DOUBLE = "DOUBLE PRECISION"


def scored(database, model, types, rows, table="orders"):
    numbered = [[number, *row] for number, row in enumerate(rows)]
    query = model.to_sql(database.dialect, table)
    found = database.run(table, {"row": "INTEGER", **types}, numbered, query)
    assert list(found[0]) == ["row", *types, "prediction", "probability"]
    return sorted(found, key=lambda row: int(row["row"]))


def agree(database, model, types, rows, table="orders"):
    found = scored(database, model, types, rows, table)
    asked = pa.Table.from_pylist([dict(zip(types, row, strict=True)) for row in rows])
    expected = model.predict_proba(asked).max(axis=1)
    assert [float(row["probability"]) for row in found] == pytest.approx(expected, abs=1e-9)
    assert [str(row["prediction"]) for row in found] == list(map(str, model.predict(asked)))


def fitted(names, rows, labels, **options):
    asked = [dict(zip(names, row, strict=True)) for row in rows]
    return NaiveBayes(**options).fit(asked, labels)


ORDERS = {"shop": "TEXT", "price": DOUBLE, "items": "INTEGER", "gift": "BOOLEAN", "at": "TIMESTAMP"}


def orders(size, seed):
    """Made-up orders, whose class depends on a pair of columns, a list price, gaps and weekends."""
    random = np.random.default_rng(seed)
    rows, labels = [], []
    for _ in range(size):
        shop = str(random.choice(["north", "south", "east"]))
        price = 9.99 if random.random() < 0.15 else float(random.lognormal(2.3, 1))
        items, gift = int(random.integers(1, 9)), bool(random.random() < 0.5)
        at = datetime(1969, 3, 1) + timedelta(minutes=int(random.integers(10**6)))
        row = [None if random.random() < 0.08 else v for v in (shop, price, items, gift, at)]
        late = ((shop == "north") != gift) + (price > 25) + (at.weekday() > 4) + (at.hour < 6)
        late += (at.month == 12) + (row[2] is None) + (random.random() < 0.1)
        rows.append(row)
        labels.append("lost" if price == 9.99 else "late" if late > 1 else "fine")
    return rows, labels


@pytest.fixture(scope="module", params=["plain", "unsmoothed", "tuned", "own prior"])
def order_model(request):
    options = {
        "plain": {"plain": True},
        "unsmoothed": {"plain": True, "smoothing": 0},
        "tuned": {},
        "own prior": {"prior": {"fine": 1, "late": 3, "lost": 0}},
    }
    return fitted(ORDERS, *orders(3000, 0), **options[request.param])


def test_every_kind_of_column(database, order_model):
    odd = [
        [None] * 5,
        ["west", None, None, None, None],
        ["", 1e200, -5, True, datetime(2400, 2, 29, 23, 59, 59)],
        [" north\t\u00a0", -1e200, 10**9, False, datetime(1900, 1, 1)],
        ["North", 1e-300, 0, None, datetime(1969, 12, 31, 23, 59, 59, 500000)],
    ]
    agree(database, order_model, ORDERS, orders(150, 0)[0] + orders(50, 1)[0] + odd)


def test_a_table_of_text_columns(database, order_model):
    rows = [
        ["south", " 9.99 ", "3.0", "TRUE", "1970-01-03"],
        ["east", "1e1", "+4", "no", "1970-01-02T23:30:00-05:00"],
        ["east", "NA", "?", " 1 ", "1970-01-05 02:00:00Z"],
        ["  ", "", "n/a", "", "null"],
    ]
    agree(database, order_model, dict.fromkeys(ORDERS, "TEXT"), rows)


@pytest.mark.parametrize(
    ("kind", "day"), [("DATE", date(2024, 1, 6)), ("TIMESTAMPTZ", datetime(2024, 1, 6, tzinfo=UTC))]
)
def test_dates_do_not_depend_on_the_session_time_zone(database, kind, day):
    days = [[datetime(2024, 1, n)] for n in (1, 3, 5, 6, 8, 10)]
    agree(database, fitted(["on"], days, list("aaabbb"), plain=True), {"on": kind}, [[day]])


@pytest.mark.parametrize(("column", "cell"), [("price", "1,234"), ("at", "03/04/2024")])
def test_a_cell_that_cannot_be_read_stops_the_query(database, column, cell):
    model = fitted(ORDERS, *orders(50, 0), plain=True)
    row = [cell if name == column else None for name in ORDERS]
    with pytest.raises(database.error, match=cell):
        scored(database, model, dict.fromkeys(ORDERS, "TEXT"), [row])


CAFE = "café"
SPELLINGS = {
    "TEXT": [
        "12",
        "12.0",
        "+12",
        "12.00",
        "12.",
        "012",
        "120",
        "1.5",
        "1.50",
        "TRUE",
        "-0",
        "-0.00",
        "0.0",
        CAFE,
        unicodedata.normalize("NFD", CAFE),
        "NA",
        "gone",
        " gone ",
    ],
    DOUBLE: [12.0, 1.5, 120.0, 0.0, -0.0, -3.0],
    "INTEGER": [12, 120, 0, -3, 7],
    "DECIMAL(8, 2)": [Decimal("12.00"), Decimal("1.50"), Decimal("120.00"), Decimal("0.00")],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_categories_match_by_canonical_text(database, kind):
    values = ["12", "012", "120", "1.5", "true", "0", "-3", CAFE, "NA"]
    rows = [[value] for value in values] * 2 + [["other"]]
    options = {"plain": True, "columns": "category", "missing": ["gone"], "smoothing": 0.1}
    model = fitted(["x"], rows, [f"is {value}" for (value,) in rows], **options)
    cells = SPELLINGS[kind]
    if database.dialect == "sqlite":
        cells = [float(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    agree(database, model, {"x": kind}, [[cell] for cell in cells])


def test_booleans_as_categories(database):
    model = fitted(["x"], [[True], [False]], ["a", "b"], plain=True, columns="category")
    agree(database, model, {"x": "BOOLEAN"}, [[True], [False], [None]])


def test_a_number_that_marks_a_missing_value(database):
    model = fitted(["x"], [[1], [2], [8], [9], [7]], list("aabbb"), plain=True, missing=[-999])
    agree(database, model, {"x": DOUBLE}, [[-999.0], [-998.0], [float("nan")], [2.0]])


@pytest.mark.parametrize("plain", [True, False])
def test_quotes_and_backslashes_stay_text(database, plain):
    texts = ["O'Brien", 'say "no"', "back\\", "a\\'b", "{x} {t}", "50% -- off;", "a\nb", ":x $1 ?"]
    names = ["it's", 'a "b"', "c\\d", "{x}", "spaces", "n", "x1", "score", "known", "value"]
    rows = [[text] * len(names) for text in texts]
    model = fitted(names, rows * 3, texts * 3, plain=plain, columns="category")
    agree(database, model, dict.fromkeys(names, "TEXT"), rows, table='the "cells" {t}\'s')


@pytest.mark.parametrize("tie", [None, "c"])
def test_ties_and_rows_that_no_class_can_have(database, tie):
    rows = [["u", "p"], ["v", "q"], ["v", "q"]]
    model = fitted("xy", rows, list("abc"), plain=True, smoothing=0, tie=tie)
    agree(database, model, {"x": "TEXT", "y": "TEXT"}, [*rows, ["u", "q"], [None, None]])


@pytest.mark.parametrize("labels", [[1, -2], [0.5, 1.5], ["only", "only"]])
def test_labels_keep_their_type(database, labels):
    agree(database, fitted("x", ["u", "v"], labels, plain=True), {"x": "TEXT"}, ["u", "v"])


def test_boolean_labels(database):
    model = fitted("x", ["u", "v"], [True, False], plain=True)
    found = [row["prediction"] for row in scored(database, model, {"x": "TEXT"}, ["u", "v"])]
    assert found == (["t", "f"] if database.dialect == "postgres" else [True, False])


def test_a_model_without_evidence_gives_the_prior(database):
    model = fitted("x", [[5], [5], [5]], list("abb"), plain=True, columns="number")
    agree(database, model, {"x": DOUBLE}, [[5.0], [None]])


def test_a_value_very_near_the_mean(database):
    model = fitted("x", [[-1], [1], [4], [6]], list("aabb"), plain=True)
    agree(database, model, {"x": DOUBLE}, [[1e-200], [0.0], [60.0]])


def test_as_many_columns_as_can_be_crossed(database):
    rows = np.random.default_rng(0).integers(0, 2, (400, MAX_CROSSED))
    names = [f"c{number}" for number in range(MAX_CROSSED)]
    model = fitted(names, rows.tolist(), rows.sum(axis=1) % 2, columns="number")
    counted = model._model
    feature = FeatureCross(tuple(Discretizer(name, "edges", (0.5,)) for name in names))
    tally = Tally((feature,))
    tally.count(labelled(Rows(counted.schema, parity_batch(names, rows))))
    tuning = Tuning(estimators=(CrossLift(feature, 1),), offsets={"0": 0.5})
    model._fitted = Model(counted.schema, counted.options, tally, tuning)
    agree(database, model, dict.fromkeys(names, "INTEGER"), [*rows[:20].tolist(), [None] * 6])


def parity_batch(names, rows):
    columns = dict(zip(names, rows.T, strict=True))
    return next(with_target(from_memory(pa.table(columns)), rows.sum(axis=1) % 2, None).batches())


def test_more_classes_than_a_query_can_have_columns(database):
    rows = [[f"v{number % 3}"] for number in range(2100)]
    labels = [f"c{number}" for number in range(2100)]
    agree(database, fitted("x", rows, labels, plain=True), {"x": "TEXT"}, rows[:3])


def test_more_columns_than_an_expression_can_be_deep(database):
    names = [f"c{number}" for number in range(database.depth + 50)]
    rows = np.random.default_rng(0).choice(["u", "v"], (12, len(names))).tolist()
    model = fitted(names, rows[:10], list("ab") * 5, plain=True, smoothing=20)
    agree(database, model, dict.fromkeys(names, "TEXT"), rows[10:])


def test_a_dot_separates_the_schema_from_the_table():
    model = fitted("x", ["u", "v"], ["a", "b"], plain=True)
    assert 'FROM "shop"."orders" AS t' in model.to_sql("postgres", "shop.orders")


@pytest.mark.parametrize(
    ("cell", "kind", "dialect", "table", "message"),
    [
        ("red wine", "text", "sqlite", "t", "reads text in 'x'.*columns={'x': 'category'}"),
        (3, "counts", "sqlite", "t", "reads counts in 'x'.*columns={'x': 'number'}"),
        ("u", "category", "oracle", "t", "sqlite, duckdb, postgres"),
        ("u", "category", "sqlite", "", "Give its name"),
        ("u\0v", "category", "postgres", "t", "NUL character"),
    ],
)
def test_refusals(cell, kind, dialect, table, message):
    model = fitted("x", [[cell], [cell]], ["a", "b"], plain=True, columns=kind)
    with pytest.raises(NaivelyError, match=message):
        model.to_sql(dialect, table)


def test_a_query_too_large_to_run_is_refused():
    names = [f"v{number}" for number in range(1001)]
    model = fitted("x", [[name] for name in names], names, plain=True, columns="category")
    with pytest.raises(NaivelyError, match="more than 1,000,000 numbers"):
        model.to_sql("duckdb", "t")


def test_a_duration_is_read_as_seconds(database):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no type for durations")
    rows = [[timedelta(hours=999 * n, milliseconds=n)] for n in range(12)]
    model = fitted(["wait"], rows, [n % 3 == 0 for n in range(12)], plain=True)
    rows.append([timedelta(days=420)])
    written = [[f"{wait.total_seconds()} seconds"] for (wait,) in rows[:-1]] + [["14 months"]]
    found = scored(database, model, {"wait": "INTERVAL"}, written)
    expected = model.predict_proba([{"wait": wait} for (wait,) in rows]).max(axis=1)
    assert [float(row["probability"]) for row in found] == pytest.approx(expected, abs=1e-9)


def test_the_added_columns_give_way_to_the_tables_own(database):
    types = {"probability": DOUBLE, "Prediction": "TEXT"}
    rows = [[0.1, "x"], [0.2, "x"], [0.8, "y"], [0.9, "y"]]
    query = fitted(types, rows, list("aabb"), plain=True).to_sql(database.dialect, "orders")
    outer = f"SELECT * FROM ({query}) AS scored ORDER BY probability"
    found = database.run("orders", types, rows, outer)
    assert list(found[0]) == [*types, "model_prediction", "model_probability"]
    assert [row["model_prediction"] for row in found] == list("aabb")


def answers_or_errors(database, model, kind, cells):
    """Each cell's probability, or None if it stops the query. Halving finds those that do."""
    try:
        found = scored(database, model, {"x": kind}, [[cell] for cell in cells])
    except database.error as error:
        assert "column x needs" in str(error) or "out of range" in str(error)  # noqa: PT017
        if len(cells) == 1:
            return [None]
        halves = cells[: len(cells) // 2], cells[len(cells) // 2 :]
        return [p for half in halves for p in answers_or_errors(database, model, kind, half)]
    return [float(row["probability"]) for row in found]


def agree_or_stop(database, model, kind, readable, doubtful):
    agree(database, model, {"x": kind}, [[cell] for cell in readable])
    for cell, p in zip(doubtful, answers_or_errors(database, model, kind, doubtful), strict=True):
        if p is not None:
            assert p == pytest.approx(model.predict_one({"x": cell}).probability, abs=1e-9), cell


def timed_model(**options):
    """A few seconds change its answer."""
    times = [[datetime(2024, 2, 29) + timedelta(hours=9 * n)] for n in range(-4, 4)]
    return fitted("x", times, list("aaababbb"), plain=True, **options)


def test_a_time_is_read_as_predict_reads_it_or_stops_the_query(database):
    times, zones = [" 08:30:00", "T23:59:59.99999"], ["", "Z", "+01:00", "-03:30"]
    readable = ["2024-02-29" + "".join(parts) for parts in itertools.product(times, zones)]
    endings = [" EST", " PM", " UTC", " Europe/Rome", "+0530", " -08", "+01:00 CET", " BC", "z"]
    doubtful = [f"2024-02-29 08:30:00{ending}" for ending in endings] + ["2024-02-29T08:30+01:00"]
    doubtful += ["2024-02-30", "2024-02-28 24:00:00", "2024-02-28 23:59:60", "2024-02-29 8 pm"]
    doubtful += ["2024-02-29T", "infinity", "now", "2460370.5"]
    agree_or_stop(database, timed_model(), "TEXT", [*readable, "2024-02-29 08:30"], doubtful)


def test_a_number_is_read_as_predict_reads_it_or_stops_the_query(database):
    model = fitted("x", [[n] for n in (1, 8, 20, 900, 1500)], list("aabab"), plain=True)
    doubtful = ["inf", "-Infinity", "1e999", "0x10", "1_000", "12 kg", "10%", "1,5", "(3)", "1e"]
    agree_or_stop(database, model, "TEXT", ["1.", ".5", "+1e2", "007", "-0", "NaN"], doubtful)


def test_text_that_the_model_reads_in_another_format_stops_the_query(database):
    model = fitted("x", [["1,5"], ["2,5"], ["900,5"], ["1.500,5"]], list("abab"), plain=True)
    agree_or_stop(database, model, "TEXT", ["12"], ["1.234"])
    agree(database, model, {"x": DOUBLE}, [[1.234]])
    agree_or_stop(database, timed_model(columns="date:%Y-%d-%m"), "TEXT", [""], ["2024-03-01"])


def test_a_third_value_in_a_binary_column(database):
    for kind in (None, "binary"):
        model = fitted("x", [[0], [1], [1]], list("abb"), plain=True, columns=kind)
        agree_or_stop(database, model, "TEXT", ["Y", "0.0", "+1"], ["2", "0.5", "maybe"])


def categories(*values):
    rows = [[value] for count, value in enumerate(values, 1) for _ in range(count)]
    return fitted("x", rows, [f"is {x}" for (x,) in rows], plain=True, columns="category")


def test_a_typed_category_matches_or_stops_the_query(database):
    floats = [1e15, 1e-5, 0.1 + 0.2, float("inf")]
    agree_or_stop(database, categories(*floats, 2.5, 100.0), DOUBLE, [2.5, 100.0], floats)
    times = [datetime(2024, 1, 1), datetime(2024, 1, 1, 8)]
    if database.dialect != "sqlite":
        agree_or_stop(database, categories(*times), "TIMESTAMP", [None], times)
        clocks = [time(8, 30), time(8, 30, 0, 500_000)]
        agree_or_stop(database, categories(*clocks), "TIME", clocks[:1], clocks[1:])
    agree(database, categories("2024-01-02", "b"), {"x": "DATE"}, [[date(2024, 1, 2)]])
    agree(database, categories("ab", "c"), {"x": "CHAR(5)"}, [["ab"]])


@pytest.mark.parametrize("written", ["tf", ("True", "False"), "10", "YN", ("Yes", "No")])
def test_booleans_match_however_the_training_file_wrote_them(database, written):
    model, kind = categories(*written), {"postgres": "flag"}.get(database.dialect, "BOOLEAN")
    found = scored(database, model, {"x": kind}, [[True], [False], [None]])
    for cells in [(*written, None), (True, False, None)]:
        expected = model.predict_proba([{"x": cell} for cell in cells]).max(axis=1)
        assert [float(row["probability"]) for row in found] == pytest.approx(expected)


@pytest.mark.parametrize(
    "values", [("No", "Yes", "?"), ("02134", "00000", "x"), (2134, 0), ("08:30",), ("08:30:00",)]
)
def test_answers_codes_and_times_match_however_they_are_typed(database, values):
    model = categories(*values, 77777)
    cells = ["1", "FALSE", "2134", "002134", "0", "8:30", "08:30:00", "8:30:00", "08:30", "", "-0"]
    agree(database, model, {"x": "TEXT"}, [[cell] for cell in cells])
    agree(database, model, {"x": "INTEGER"}, [[2134], [0], [1], [-2134]])


def test_accents_match_however_they_are_composed(database):
    model = categories("Việt é", "Ω Å", "한글", "ê")
    cells = ["Vie\u0302\u0323t é", "Vi\u1eb9\u0302t e\u0301", "Vi\xea\u0323t é", "\u2126 A\u030a"]
    cells += ["하\u11ab\u1100\u1173\u11af", "e\u0302", "e\u0301", "Viet e"]
    agree(database, model, {"x": "TEXT"}, [[cell] for cell in cells])


def test_a_collation_plays_no_part(database):
    kind = f"TEXT COLLATE {'pg_temp.' * (database.dialect == 'postgres')}nocase"
    cells = [["pro"], ["Pro"], ["PRO"], ["None"], ["none"]]
    model = fitted("x", cells[:2] + cells[1:4], list("abbcc"), plain=True, missing=["none"])
    agree(database, model, {"x": kind}, [*cells, ["pRo"]])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_single_precision_is_read_as_it_was_in_training(database, precision):
    prices = np.tile([0.1, 0.7, 1.1, 2.3, 9.99, 12.6], 40)
    table = pa.table({"x": prices.astype(precision)})
    model = NaiveBayes().fit(table, np.arange(240) % 2)
    cells = table["x"].to_pylist()[:6]
    found = scored(database, model, {"x": "REAL"}, [[cell] for cell in cells])
    expected = model.predict_proba(table[:6]).max(axis=1)
    assert [float(row["probability"]) for row in found] == pytest.approx(expected, abs=1e-9)


def test_the_advice_for_text_gives_a_model_that_exports(database):
    rows = [[f"First Bank of Town {n % 150}", f"the branch at no {n % 120}"] for n in range(450)]
    labels = [n % 3 for n in range(450)]
    with pytest.raises(NaivelyError, match="reads text in 'x', 'y'") as refusal:
        fitted("xy", rows, labels, plain=True).to_sql(database.dialect, "orders")
    model = fitted("xy", rows, labels, **dict(refusal.value.fix.options))
    agree(database, model, {"x": "TEXT", "y": "TEXT"}, rows[:5])
    assert model.score([dict(zip("xy", row, strict=True)) for row in rows], labels) == 1


@pytest.mark.parametrize("plain", [False, True])
def test_words_among_numbers_are_values(database, plain):
    rows = [[str(n % 20)] for n in range(100)] + [["<1"], [">20"]] * 20
    model = fitted(
        ["years"], rows, ["ab"[n % 20 > 9] for n in range(100)] + ["b", "a"] * 20, plain=plain
    )
    agree(database, model, {"years": "TEXT"}, [["<1"], [" >20"], ["3"], ["15.0"], ["n/a"], [None]])
    with pytest.raises(database.error, match="ask"):
        scored(database, model, {"years": "TEXT"}, [["ask"]])


def typed_rows(size, seed):
    """A column of each type that a real table has, as its SQL type and its cells. Some are NULL."""
    random, start = np.random.default_rng(seed), datetime(2023, 12, 25, tzinfo=UTC)
    signal = random.random((size, 10))
    makers = {
        "SMALLINT": lambda x: int(9 * x),
        "BIGINT": lambda x: int(1e12 * x),
        "DECIMAL(9, 2)": lambda x: round(100 * x, 2),
        DOUBLE: lambda x: 10 ** (12 * x - 8),
        "BOOLEAN": lambda x: bool(x > 0.5),
        "CHAR(6)": lambda x: ["NA", "é", "a b", "007"][int(4 * x)],
        "VARCHAR(9)": lambda x: ["Pro", "pro", "1.0", "True"][int(4 * x)],
        "DATE": lambda x: (start + timedelta(days=int(90 * x))).date(),
        "TIMESTAMP": lambda x: (start + timedelta(days=9 * x)).replace(tzinfo=None),
        "TIMESTAMPTZ": lambda x: start + timedelta(days=random.integers(90).item(), hours=24 * x),
    }
    rows = [
        [
            None if random.random() < 0.1 else make(x)
            for make, x in zip(makers.values(), xs, strict=True)
        ]
        for xs in signal.tolist()
    ]
    return (
        {f"c{n}": kind for n, kind in enumerate(makers)},
        rows,
        np.where(signal.sum(axis=1) > 5, "a", "b"),
    )


@pytest.mark.parametrize("plain", [True, False])
def test_generated_rows_of_every_type(database, plain):
    types, rows, labels = typed_rows(380, 0)
    model = fitted(types, rows, labels, plain=plain)
    assert sum(not column.dropped for column in model.show().columns) >= 8
    agree(database, model, types, typed_rows(200, 1)[1])


def test_an_array_matches_the_text_that_copy_wrote(postgres):
    model = fitted(["c"], [["{a}"], ["{a,b}"]] * 3, list("xy") * 3, columns="category")
    agree(postgres, model, {"c": "TEXT[]"}, [["{a}"], ["{a,b}"], [None]])
