"""Numbers and dates as files really hold them, and the advice for those that cannot be read."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import naively
from naively.apps.cli import main
from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.batch import concatenate
from naively.io.files import open_files
from naively.io.opened import read_options
from naively.schema import KindError, Rows, infer_schema
from tests.schema.reading import kinds, labelled, rows_of, schema_of, whole

AMOUNTS = [f"{n}.50" for n in range(10, 40)]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def saved(path, cells):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"kg": cell}) + "\n" for cell in cells))
    else:
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet().write_column(0, 0, ["kg", *cells])
    (batch,) = open_files([path], read_options(), expect=["kg"]).batches()
    return batch


@pytest.mark.parametrize("form", ["list", "frame", "decimal", "rows.jsonl", "rows.xlsx"])
@pytest.mark.parametrize("others", [[], ["2.125"], ["2.125", 2.12] * 10])
def test_a_typed_number_is_never_parsed_as_text(form, others, tmp_path):
    cells = [Decimal("2.125") if form == "decimal" else 2.125, *others]
    if "." in form:
        batch = saved(tmp_path / form, cells)
    else:
        batch = whole(pd.DataFrame({"kg": cells}) if form == "frame" else {"kg": cells})
    read = Rows(schema_of({"kg": ["1,5", "80,5"]}), batch).numbers("kg")
    assert read.tolist() == [2.125, *(2125 if cell == "2.125" else cell for cell in others)]


def test_typed_numbers_stay_typed_in_training(tmp_path):
    batch = saved(tmp_path / "rows.jsonl", [2.125, 950, 3.125])
    batch = batch.with_columns({"other": ["0,5"] * 3})
    both = concatenate([batch, whole({"kg": ["1,5"]})])
    for rows, more in [(batch, []), (both, [1.5])]:
        read = Rows(infer_schema(rows, label=None), rows).numbers("kg")
        assert read.tolist() == [2.125, 950, 3.125, *more]
    assert rows_of({"kg": [2.125, "1,5"]}).numbers("kg").tolist() == [2.125, 1.5]
    stored = whole({"kg": pd.Categorical([2.125])})
    assert Rows(schema_of({"kg": ["1,5"]}), stored).numbers("kg") == 2.125


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("{}", "{} CR"),
        ("{}", "{}DR"),
        ("{} Cr.", "{} Dr."),
        ("CR {}", "DR {}"),
        ("{}", "{}-"),
        ("{}+", "{} -"),
        ("+ £{}", "- £{}"),
        ("${}", "$({})"),
        ("{} EUR", "({} EUR)"),
        ("USD {} CR", "USD {} DR"),
        ("{} ₽", "–{} ₽"),
        ("{} C", "{} D"),
        ("R$ {}C", "R$ {}D"),
        ("{} H", "{} S"),
        ("{} CR", "{} DB"),
        ("{}(Cr)", "{} (Dr)"),
        ("{} Credit", "{} DEBIT"),
        ("SEK {}", "SEK -{}"),
        ("kr. {}", "-kr. {}"),
        ("R {}", "(R {})"),
        ("RM{}", "RM{}-"),
        ("{}", "'-{}"),
        ("\u200e{}", "\u200e-{}"),
    ],
)
def test_the_ways_that_banks_write_a_sign_are_signs(positive, negative):
    cells = [*map(positive.format, AMOUNTS), *map(negative.format, AMOUNTS)]
    expected = [*map(float, AMOUNTS), *(-float(amount) for amount in AMOUNTS)]
    assert rows_of({"c": cells}).numbers("c").tolist() == expected


@pytest.mark.parametrize(
    "cells", [["2dr", "4dr"], ["18", "65+"], ["CR 1001", "DR 1002"], ["36-month", "60-month"]]
)
def test_what_only_looks_like_a_sign_is_a_category(cells):
    assert kinds({"c": cells * 20})["c"] == "category"


@pytest.mark.parametrize("unit", ["C", "D", "S", "dB", "credit"])
def test_a_mark_on_every_cell_is_a_unit(unit):
    cells = [f"{amount} {unit}" for amount in AMOUNTS]
    rows = Rows(schema_of({"c": cells}), labelled({"c": cells}))
    rows.check_kinds()
    assert rows.numbers("c").tolist() == list(map(float, AMOUNTS))


def test_a_letter_is_no_sign_unless_training_had_its_opposite():
    with pytest.raises(KindError, match=r"'1\.50 D'"):
        Rows(schema_of({"c": AMOUNTS}), whole({"c": ["1.50 D"]})).numbers("c")
    assert kinds({"c": [f"E{amount}" for amount in AMOUNTS] * 2})["c"] == "category"


def test_an_accounting_dash_is_zero_and_arabic_digits_are_digits():
    cells = ["$1.50", " $ -   ", "$-", "١٢٫٥", "۱۲۳"]
    assert rows_of({"c": cells}).numbers("c").tolist() == [1.5, 0, 0, 12.5, 123]


@pytest.mark.parametrize(
    ("forms", "cell"),
    [(("${}", "${}", "£{}"), "row 3: .*£10.50"), (("{}", "{}%"), "row 1: .*10.50")],
)
def test_numbers_on_two_scales_are_refused_with_advice_that_works(forms, cell):
    data = {"c": [form.format(amount) for amount in AMOUNTS for form in forms]}
    with pytest.raises(NaivelyError, match=cell) as caught:
        schema_of(data)
    assert kinds(data, **dict(caught.value.fix.options)) == {"c": "number"}


@pytest.mark.parametrize("cells", [["$5", "10%", "$10", "20%"], ["$9", "€9", "£9"], ["5%", "15"]])
def test_a_few_amounts_on_two_scales_are_categories(cells):
    with pytest.warns(NaivelyWarning, match="read as category"):
        model = naively.train({"c": cells * 9, "y": [*"abcd"[: len(cells)]] * 9}, "y", plain=True)
    assert model.predict({"c": cells}).tolist() == [*"abcd"[: len(cells)]]


@pytest.mark.parametrize(("form", "bare"), [("{}%", ["0", "0.00", "0.5"]), ("${}", AMOUNTS)])
def test_a_sign_may_be_left_out_where_the_scale_is_clear(form, bare):
    (column,) = schema_of({"c": [*map(form.format, AMOUNTS), *bare]}).columns
    assert (column.kind, column.alternative) == ("number", None)


@pytest.mark.parametrize(
    "pattern",
    [
        "%d%b%Y:%H:%M:%S",
        "%Y%m%dT%H%M%SZ",
        "%d.%m.%Y %H.%M",
        "%d. %m. %Y %H:%M",
        "%Y. %m. %d. %H:%M",
        "%Y년 %m월 %d일 %H:%M",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%b-%d-%Y %H:%M",
        "%Y-%b-%d %H:%M",
        "%A, %d/%m/%Y %Hh%M",
        "%d.%m.%Y, %H:%M Uhr",
    ],
)
def test_dates_as_databases_and_locales_write_them(pattern):
    moment = datetime(2024, 3, 25, 14, 5, tzinfo=UTC)
    assert rows_of({"c": [moment.strftime(pattern)]}).numbers("c") == moment.timestamp()


def test_a_mark_after_the_sample_is_not_lost():
    rows = Rows(schema_of({"c": AMOUNTS}), labelled({"c": ["1.50", "2.50 CR"]}))
    with pytest.raises(KindError, match=r"row 2: .*no CR or DR"):
        rows.check_kinds()
    refunds = schema_of({"c": [*AMOUNTS, "2.50 CR"]})
    assert "CR and DR" in rows.schema.difference(refunds)


def test_a_suffix_that_ends_after_the_sample_is_a_warning():
    rows = Rows(schema_of({"c": [f"{amount} R" for amount in AMOUNTS]}), labelled({"c": AMOUNTS}))
    with pytest.warns(NaivelyWarning, match="Later rows lack it"):
        rows.check_kinds()


def test_a_suffix_on_only_some_cells_is_kept():
    cells, labels = [*AMOUNTS, *(f"{amount} R" for amount in AMOUNTS)], ["a"] * 30 + ["b"] * 30
    with pytest.warns(NaivelyWarning, match="only some have 'R'"):
        model = naively.train({"c": cells, "y": labels}, "y")
    assert model.predict({"c": ["77.25", "77.25 R"]}).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2023/04/08 08:11:00 PM EST", (2023, 4, 9, 1, 11)),
        ("2023/04/08 8:11:00 pm GMT+2", (2023, 4, 8, 18, 11)),
        ("April 8, 2023 at 8:11\u202fp.m. CEST", (2023, 4, 8, 18, 11)),
        ("8:11 PM 2023-04-08", (2023, 4, 8, 20, 11)),
        ("Sat Apr  8 20:11:00 PDT 2023", (2023, 4, 9, 3, 11)),
        ("Sat Apr 08 20:11:00 +0000 2023", (2023, 4, 8, 20, 11)),
        ("Sat Apr 08 2023 20:11:00 GMT+0530 (India Standard Time)", (2023, 4, 8, 14, 41)),
        ("08/Apr/2023:20:11:00 -0700", (2023, 4, 9, 3, 11)),
        ("2023-04-08 20:11 Europe/Paris", (2023, 4, 8, 18, 11)),
        ("2023-01-08 8pm ET", (2023, 1, 9, 1)),
    ],
)
def test_times_and_zones_as_people_write_them(cell, moment):
    assert rows_of({"c": [cell]}).numbers("c")[0] == seconds(*moment)


def test_a_word_after_a_time_is_not_dropped_as_a_zone():
    assert kinds({"c": ["2023-04-08 20:11 SENT", "2023-04-08 20:11 OUT"]})["c"] != "date"


def test_dates_that_may_start_with_the_year_are_not_read_day_first():
    data = {"c": [f"23-04-{day:02}" for day in range(1, 29)]}
    with pytest.raises(NaivelyError, match="could start with the year") as caught:
        schema_of(data)
    columns = caught.value.fix.options[0].value
    assert rows_of(data, columns=columns).numbers("c")[1] == seconds(2023, 4, 2)
    data = {"c": [f"{day:02}-04-23" for day in range(1, 29)]}
    assert rows_of(data).numbers("c")[1] == seconds(2023, 4, 2)


@pytest.mark.parametrize("kind", ["date:%Q", "date:PATTERN", "date:%d%d"])
def test_a_pattern_that_cannot_work_is_refused(kind):
    with pytest.raises(NaivelyError, match="is not a kind"):
        schema_of({"c": ["1"]}, columns=kind)


def iso_model():
    days = pd.date_range("2024-01-01", "2024-12-31")
    table = {"when": days.strftime("%Y-%m-%d").tolist(), "y": (days.month > 5).tolist()}
    return naively.train(table, "y", plain=True)


@pytest.mark.parametrize("cell", ["05/06/2024", "45448", 45448.0, 1717545600, "1717545600000"])
def test_a_trained_model_reads_another_layout_by_following_the_advice(cell):
    model = iso_model()
    expected = model.predict_proba({"when": ["2024-06-05"]})
    with pytest.raises(NaivelyError, match="read_as") as caught:
        model.predict({"when": [cell]})
    name, value = caught.value.fix.options[0]
    model.read_as(**{name: value})
    for written in (cell, "2024-06-05"):
        np.testing.assert_array_equal(model.predict_proba({"when": [written] * 20})[:1], expected)


def test_a_model_like_another_takes_a_format():
    model, label = iso_model(), {"y": [True]}
    serial = naively.train(
        {"when": ["45448"]} | label, "y", like=model, columns={"when": "date:excel"}
    )
    written = naively.train({"when": ["2024-06-05"]} | label, "y", like=model)
    assert serial._model.tally == written._model.tally


def test_a_trained_model_takes_a_pattern_and_missing_values_but_no_other_kind():
    model = iso_model().read_as(columns={"WHEN": "date:%d%b%Y"}, missing="ask")
    found = model.predict_proba({"when": ["05Jun2024", "ask"]})
    np.testing.assert_array_equal(found, iso_model().predict_proba({"when": ["2024-06-05", ""]}))
    with pytest.raises(NaivelyError, match="Train again"):
        model.read_as(columns={"when": "category"})


@pytest.mark.parametrize("cell", ["05/06/2024", "45448"])
@pytest.mark.parametrize("verb", ["predict", "test", "learn"])
def test_the_command_line_reads_another_layout_by_following_the_advice(
    verb, cell, tmp_path, capsys
):
    iso_model().save(model := tmp_path / "model")
    (data := tmp_path / "new.csv").write_text(f"when,y\n{cell},true\n")
    assert main([verb, str(model), str(data)]) == 2
    flag = re.search(r"--column \S+", capsys.readouterr().err)[0].split()
    assert main([verb, str(model), str(data), *flag]) == 0


def test_the_advice_to_pass_missing_works_with_like():
    model = naively.train({"age": ["1", "2", "8", "9"], "y": list("aabb")}, "y", plain=True)
    shard = {"age": ["ask", "7"], "y": list("ab")}
    with pytest.raises(NaivelyError, match="missing="):
        naively.train(shard, "y", like=model)
    more = naively.train(shard, "y", like=model, missing=["ask"])
    assert naively.merge([model, more]).show().rows == 6
