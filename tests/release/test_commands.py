"""Every released verb, flag, output column and JSON key of the command line."""

import json
import shutil
from pathlib import Path

import pytest

from naively.cli import main, parsers
from tests.release import pins

# Flags are separated by commas. Each has a value of the released form, if it takes one.
READING = (
    "--format csv, --encoding cp1252, --names a,b, --skip 1, --sheet one, --delimiter tab, "
    "--quotes, --no-quotes, --ragged skip, --ragged fit, --multilabel first, --multilabel skip, "
    "--missing ask"
)
LABELLED = f"{READING}, --label y, --weight n, --jobs 1"
OUTPUT = "-o file, --output file"
MODEL = (
    "--plain, --column a=text, --columns text, --text-model multinomial, --text-model binarized, "
    "--text-model bernoulli, --text-model complement, --smoothing 0.5, --prior a=1,b=9, "
    "--ngrams 2, --stop-words a,an, --min-count 2, --max-terms 9, --tie a, --like m"
)
# For each shortest command, the flags that it takes.
FLAGS = {
    "train -o m": f"{LABELLED}, {MODEL}, {OUTPUT}, --json, --scheduler address",
    "predict m": f"{READING}, {OUTPUT}, --jobs 1, --keep id, --proba, --top 2, --explain 2, "
    "--min-probability 0.9, --precision 0.9, --costs file, --prior uniform",
    "explain m": f"{READING}, --json, --data file, --row 1, --exact",
    "show m": "--json",
    "evaluate": f"{LABELLED}, {MODEL}, --json, --folds 2, --group g, --time t",
    "test m": f"{LABELLED}, --json",
    "audit": f"{LABELLED}, {MODEL}, {OUTPUT}, --json, --top 2, --explain 2",
    "report m -o file": f"{LABELLED}, {OUTPUT}",
    "learn m": f"{LABELLED}, {OUTPUT}, --json",
    "forget m": f"{LABELLED}, {OUTPUT}, --json",
    "tune m": f"{LABELLED}, {OUTPUT}, --json",
    "merge m -o file": f"{OUTPUT}, --json",
    "export m --sql sqlite": f"{OUTPUT}, --table t, --sql duckdb, --sql postgres",
    "export m --compact": OUTPUT,
}


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    verb, *required = command.split()
    parser = parsers(verb)[1][verb]
    for flag in FLAGS[command].split(", "):
        # Neither the flag nor its value may be left over, or be taken for a file.
        given, unknown = parser.parse_known_args([*required, *flag.split()])
        assert unknown == [], flag
        assert flag.startswith("--data") or not getattr(given, "data", None), flag


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command beside weather.csv and its plain model `m`, and gives the output."""
    shutil.copy(Path(__file__).parents[2] / "examples" / "weather.csv", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status
        return capfd.readouterr().out

    run("train weather.csv --label play --plain -o m")
    return run


@pytest.mark.parametrize(
    ("command", "pinned"),
    [
        ("train weather.csv weather.csv --like m -o other", pins.OVERVIEW),
        ("learn m weather.csv", pins.OVERVIEW),
        ("tune m weather.csv", pins.OVERVIEW),
        ("merge m m -o other", pins.OVERVIEW),
        ("show m", pins.SUMMARY),
        ("explain m outlook=sunny windy=true", pins.EXPLANATION),
        ("test m weather.csv", pins.METRICS),
        ("evaluate weather.csv --label play --plain", pins.METRICS),
        ("audit weather.csv --label play --plain", pins.AUDIT),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_json_keys(run, command, pinned):
    pins.assert_has(json.loads(run(f"{command} --json")), pinned)


def test_updates_rewrite_the_model_unless_given_an_output(run):
    run("learn m weather.csv")
    pins.assert_has(json.loads(run("forget m weather.csv -o other --json")), pins.OVERVIEW)
    assert [json.loads(run(f"show {name} --json"))["rows"] for name in ("m", "other")] == [28, 14]


@pytest.mark.parametrize(
    ("command", "header"),
    [
        ("predict m weather.csv", "prediction,probability,note"),
        (
            "predict m weather.csv --keep windy --keep play --proba -o -",
            "windy,play,prediction,probability,p_no,p_yes,note",
        ),
        (
            "predict m weather.csv --top 2 --explain 1",
            "prediction,probability,prediction_2,probability_2,reason_1,note",
        ),
        (
            "audit weather.csv --label play --plain -o -",
            "origin,row,label,label_probability,likely,probability,reason_1,reason_2,reason_3",
        ),
    ],
)
def test_output_columns_keep_their_order(run, command, header):
    columns, pinned = run(command).splitlines()[0].split(","), header.split(",")
    assert [name for name in columns if name in pinned] == pinned


def test_defaults(run):
    def probabilities(flags):
        run(f"train weather.csv --label play --plain --column outlook=text {flags} -o m")
        return run("predict m weather.csv --proba")

    spelled_out = "--text-model multinomial --smoothing 1 --prior empirical --ngrams 1 --tie no"
    assert probabilities("") == probabilities(spelled_out)
    evaluate = "evaluate weather.csv --label play --plain --json"
    assert run(evaluate) == run(f"{evaluate} --folds 5")
    assert not json.loads(run("train weather.csv --label play -o m --json"))["plain"]


def test_the_version_and_the_status_of_a_mistake(run):
    assert run("--version").startswith("naively ")
    assert run("show absent", status=2) == ""
