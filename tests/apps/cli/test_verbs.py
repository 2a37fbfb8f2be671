import json
import sqlite3
from pathlib import Path

import pytest

from naively import load
from naively.model import storage

RED = pytest.approx(9 / 13)


def test_train_says_what_it_took_each_column_to_be(naively):
    lines = naively("train tickets.csv --label team -o m").out.splitlines()
    kinds = dict(line.split()[:2] for line in lines if line.startswith(("id ", "sub", "months")))
    assert kinds == {"id": "ignore", "subject": "text", "months": "number"}
    assert any(line.startswith("Leave-one-out accuracy") for line in lines)


def test_predict_gives_one_row_for_each_line_in_order(naively, colours):
    Path("new.txt").write_text("red\n\nblue\n")
    rows = naively("predict m --proba new.txt").rows
    assert list(rows[0]) == ["prediction", "probability", "p_a", "p_b", "note"]
    assert [(row["prediction"], row["note"]) for row in rows] == [
        ("a", ""),
        ("a", "no known evidence"),
        ("b", ""),
    ]
    assert float(rows[0]["p_a"]) == RED


def test_predict_keeps_columns_as_written_and_decides(naively):
    naively("train tickets.csv --label team --plain -o m")
    rows = naively("predict m tickets.csv --keep id --min-probability 0.9 --top 2 --explain 1").rows
    assert [row["id"] for row in rows] == [f"T-{n}" for n in range(1001, 1601)]
    assert {bool(row["prediction"]) == (float(row["probability"]) >= 0.9) for row in rows} == {True}

    def billing(flags):
        return [r["prediction"] for r in naively(f"predict m tickets.csv {flags}").rows].count(
            "billing"
        )

    rare = "--prior billing=1,account=99,shipping=99,technical=99"
    assert billing(rare) < billing("") < billing("--costs costs.csv")


def test_a_flag_that_a_message_names_works_after_training(naively):
    Path("ages.csv").write_text("age,y\n20.5,a\n31,a\n60,b\n72,b\n")
    Path("new.csv").write_text("age,y\n22,a\nask,b\n")
    naively("train ages.csv --label y --plain -o m")
    for command in ("predict m new.csv", "test m new.csv", "learn m new.csv", "forget m new.csv"):
        assert "--missing ask" in naively(command, status=2).err
        naively(f"{command} --missing ask")


@pytest.mark.parametrize("row", ["text=red", "red", "--data new.csv --row 2"])
def test_explain_takes_a_row_in_several_ways(naively, colours, row):
    Path("new.csv").write_text("text\nblue\nred\n")
    assert "9/13" in naively(f"explain m {row} --exact").out


def test_learn_forget_and_merge_rewrite_the_model(naively, colours):
    Path("more.csv").write_text("label,text\nc,green\n")
    naively("train more.csv --like m -o more")
    naively("merge m more -o merged")
    naively("learn m more.csv")
    assert load("m")._model.tally == load("merged")._model.tally
    assert load("m").classes_.tolist() == ["a", "b", "c"]
    naively("forget m more.csv")
    assert load("m").predict_one("red").probability == RED


def test_a_refused_update_leaves_the_file_as_it_was(naively, colours):
    before = colours.read_bytes()
    Path("wrong.csv").write_text("text,label\nblue,a\n")
    assert "cannot be forgotten" in naively("forget m wrong.csv", status=2).err
    assert colours.read_bytes() == before


def test_a_retried_learn_is_refused_and_changes_nothing(naively):
    header, *lines = Path("tickets.csv").read_text().splitlines(keepends=True)
    Path("old.csv").write_text("".join([header, *lines[:400]]))
    Path("new.csv").write_text("".join([header, *lines[400:]]))
    naively("train old.csv --label team -o m")
    assert "of its last batch of 200 rows right" in naively("learn m new.csv").out
    learned = Path("m").read_bytes()
    for data in "new.csv", "old.csv":
        assert "--again" in naively(f"learn m {data}", status=2).err
    assert Path("m").read_bytes() == learned
    naively("learn m new.csv --again")
    naively("predict m tickets.csv --precision 0.8")
    history = json.loads(naively("show m --json").out)["history"]
    assert [(e["action"], e["rows"], e["files"]) for e in history] == [
        ("train", 400, ["old.csv"]),
        *[("learn", 200, ["new.csv"])] * 2,
    ]


def test_compare_exits_with_1_if_the_new_model_is_worse(naively):
    naively("train tickets.csv --label team --plain -o good")
    naively("train tickets.csv --label team --plain --column subject=ignore -o bad")
    assert "clearly better" in naively("compare bad good tickets.csv").out
    found = json.loads(naively("compare good bad tickets.csv --json -o flips.csv", status=1).out)
    assert found["worse"]
    assert len(Path("flips.csv").read_text().splitlines()) == len(found["table"]) + 1
    naively("compare good good tickets.csv -o none.csv")


def test_weights(naively):
    Path("weighted.csv").write_text("x,y,n\nu,a,3\nv,b,1\n")
    Path("unweighted.csv").write_text("x,y\nu,a\n")
    naively("train weighted.csv --label y --weight n --plain -o m")
    assert "each row weighs 1" in naively("learn m unweighted.csv").err
    assert load("m")._model.tally.weights.tolist() == [4, 1]
    assert "'n'" in naively("learn m unweighted.csv --weight n", status=2).err


@pytest.mark.parametrize(
    "command",
    [
        "show m",
        "test m weather.csv",
        "evaluate weather.csv --label play --plain --folds 2",
        "audit weather.csv --label play --plain",
        "explain m outlook=overcast",
        "train weather.csv --label play -o other",
    ],
)
def test_figures_come_as_strict_json(naively, command):
    naively("train weather.csv --label play --plain --smoothing 0 -o m")
    assert json.loads(naively(f"{command} --json").out, parse_constant=pytest.fail)


def test_export(naively):
    naively("train weather.csv --label play --plain --smoothing 0 -o m")
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE days (outlook, temperature, humidity, windy)")
        database.execute("INSERT INTO days VALUES ('sunny', 'cool', 'high', 'true')")
        (row,) = database.execute(naively("export m --sql sqlite --table days").out)
    assert row[-2:] == ("no", pytest.approx(486 / 611))
    naively("export m --js -o model.mjs")
    assert Path("model.mjs").read_text("utf-8") == naively("export m --js").out
    naively("export m --compact -o small")
    assert naively("predict small weather.csv").out == naively("predict m weather.csv").out
    assert "compact" in naively("learn small weather.csv", status=2).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv --label y -o x", "absent.csv"),
        ("train colours.csv --label lable -o x", "'label'"),
        ("train colours.csv -o x", "--label"),
        ("train colours.csv --label label", "-o/--output"),
        ("train colours.csv --label label -o colours.csv", "also an input"),
        ("train colours.csv --label label -o nowhere/x", "folder does not exist"),
        ("train colours.csv --label label --smoothing 1/0 -o x", "--smoothing"),
        ("train colours.csv --label label --prior a=1,b -o x", "--prior has 'b'"),
        ("train colours.csv --label label --column text=txet -o x", "txet"),
        ("train colours.csv --label label --prior a=1,b=1,a=2 -o x", "'a' two values"),
        ("train colours.csv --label label --column text=text --column text=ignore -o x", "two"),
        ("train colours.csv --label label -o -", "writes a file"),
        ("report m -o -", "writes a file"),
        ("export m --compact -o -", "writes a file"),
        ("audit absent.csv --label label -o x", "which format"),
        ("predict colours.csv m", "not a naively model"),
        ("predict m colours.csv -o m", "also an input"),
        ("explain m", "COL=VALUE"),
        ("explain m --data colours.csv --row 3", "only 2 rows"),
        ("export m --sql sqlite", "--table"),
        ("export m --sql sqlite --table t", "text"),
        ("tarin", "tarin"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(naively, colours, command, message):
    outcome = naively(command, status=2)
    assert message in outcome.err
    assert (outcome.out, outcome.err.count("error:")) == ("", 1)
    assert not Path("x").exists()


def test_a_dash_as_the_output_is_standard_output(naively):
    naively("train weather.csv --label play --plain -o m")
    for command in ("export m --sql sqlite --table days", "predict m weather.csv"):
        assert naively(f"{command} -o -").out == naively(command).out
    assert not Path("-").exists()


def test_an_audit_that_finds_nothing_still_writes_a_header(naively):
    Path("clean.csv").write_text("x,y\n" + "u,a\nv,b\n" * 12)
    naively("audit clean.csv --label y --plain -o found.csv")
    assert Path("found.csv").read_text().startswith("origin,row,label,")


def test_a_class_in_a_prior_may_hold_commas_and_equals_signs(naively):
    Path("pay.csv").write_text('x,y\nu,<=50K\nv,"more, much"\n')
    naively("train pay.csv --label y --plain -o m --prior", "<=50K=1,more, much=3")
    assert load("m").predict_one({}).probabilities == pytest.approx(
        {"<=50K": 0.25, "more, much": 0.75}
    )


def test_users_text_cannot_act_on_the_terminal(naively):
    Path("odd.csv").write_text("x\x1b[2J,y\n\x1b[31mu,\x1b]0;a\x07\nv,b\n")
    for command in ("train odd.csv --label y -o m", "show m", "test m odd.csv"):
        assert "\x1b" not in naively(command).out
    assert "\x1b" not in naively("train odd.csv --label x -o m", status=2).err


@pytest.mark.parametrize(
    "command",
    [
        "report m -o weather.csv",
        "report m -o other",
        "export m --compact -o weather.csv",
        "export m --sql sqlite --table t -o other",
        "train colours.csv --label label -o weather.csv",
        "learn m colours.csv -o weather.csv",
        "merge m other -o weather.csv",
        "predict m colours.csv -o other",
    ],
)
def test_an_output_does_not_replace_a_file_of_another_kind(naively, colours, command):
    Path("other").write_bytes(colours.read_bytes())
    target = Path(command.split()[-1])
    before = target.read_bytes()
    assert "Choose another name" in naively(command, status=2).err
    assert target.read_bytes() == before


def test_the_lock_of_a_model_shuts_no_user_out(naively, colours):
    with storage.locked(colours):
        assert Path(".m.lock").stat().st_mode & 0o666 == 0o666


def test_familiarity_is_written_beside_each_prediction(naively):
    naively("train tickets.csv --label team -o m")
    Path("new.csv").write_text("id,subject,channel,plan,months\nT-1,bake a cake,fax,pro,900\n")
    (row,) = naively("familiarity m new.csv --keep id").rows
    assert (row["id"], float(row["familiarity"]), bool(row["prediction"])) == ("T-1", 0, True)
    (row,) = naively("predict m new.csv --min-familiarity 0.05").rows
    assert (row["prediction"], row["note"][:10]) == ("", "unfamiliar")


def test_drift_exits_with_1(naively):
    naively("train tickets.csv --label team -o m")
    assert naively("drift m tickets.csv").out.startswith("No drift")
    Path("new.csv").write_text(Path("tickets.csv").read_text().replace(",chat,", ",fax,"))
    found = json.loads(naively("drift m new.csv --json", status=1).out)
    assert [column["name"] for column in found["columns"] if column["drifted"]] == ["channel"]


def test_a_repeated_label_flag_is_refused_since_one_label_would_become_a_feature(naively):
    done = naively("train tickets.csv --label plan --label team --plain -o m", status=2)
    assert "names 'plan' and 'team'" in done.err
    done = naively("train tickets.csv --label team --label team --plain -o m")
    assert "model of team" in done.out


def test_the_rows_that_measure_a_cut_are_read_as_the_flags_say(naively, monkeypatch):
    monkeypatch.setattr("naively.export.compact.compact.__defaults__", (10,))
    rows = "red fox,2024-01-20,a\nblue jay,2024-02-21,b\n"
    Path("dated.csv").write_text(f"note,day,y\n{rows * 3}")
    Path("new.csv").write_text("note,day\nred fox,20|01|24\n")
    naively("train dated.csv --label y --plain --column note=text --column day=date -o m")
    done = naively("export m new.csv --compact --column day=date:%d|%m|%y -o small")
    assert "of 1 test rows" in done.err
