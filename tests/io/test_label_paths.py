"""A label may sit anywhere in a structure, and a path reaches it."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import naively
from naively import NaivelyError, NaivelyWarning

TEXTS = ["invoice charged twice", "cannot sign in", "invoice after sign in", "lovely weather"] * 3
SETS = [["billing"], ["login"], ["billing", "login"], []] * 3
COUNTS = {"billing": 6, "login": 6}


def studio(labels):
    results = [{"type": "choices", "value": {"choices": labels}}] if labels else []
    return [{"id": 7, "result": results}]


SHAPES = {
    "tags.choices": lambda labels: {"choices": labels},
    "tags[].name": lambda labels: [{"id": len(name), "name": name} for name in labels],
    "tags.name": lambda labels: [{"id": len(name), "name": name} for name in labels],
    "tags[].result[].value.choices": studio,
    "tags[0].result[0].value.choices": studio,
    "tags": lambda labels: {name: float(name in labels) for name in COUNTS},
    "tags.*": lambda labels: {name: name in labels for name in COUNTS},
}
FORMS = ["jsonl", "parquet", "json in csv", "python in csv", "dicts", "frame", "arrow"]


def saved_as(form, rows, folder):
    path, frame = folder / f"rows.{form.split()[-1]}", pd.DataFrame(rows)
    if form == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif form.endswith("csv"):
        written = json.dumps if form.startswith("json") else repr
        frame.map(lambda cell: cell if isinstance(cell, str) else written(cell)).to_csv(
            path, index=False
        )
    else:
        table = pa.Table.from_pylist(rows) if form != "dicts" else None
        return {"dicts": rows, "frame": table and table.to_pandas(), "arrow": table}[form]
    return path


def rows_with(shape, sets=SETS):
    return [{"text": t, "tags": shape(s)} for t, s in zip(TEXTS, sets, strict=True)]


def trained(data, label, **options):
    return naively.train(data, label, plain=True, **options)


def assert_learned(model, counts=COUNTS):
    about = model.show()
    assert (about.classes, [column.name for column in about.columns]) == (counts, ["text"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", SHAPES)
def test_a_path_reaches_the_labels_in_training_and_in_learning(tmp_path, form, path):
    data = saved_as(form, rows_with(SHAPES[path]), tmp_path)
    model = trained(data, path, multilabel="all")
    assert_learned(model)
    assert model.test(data).micro_f1 > 0.8
    half = saved_as(form, rows_with(SHAPES[path])[:4], tmp_path)
    assert_learned(model.forget(half), {"billing": 4, "login": 4})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", ["tags", "tags[].nmae"])
def test_without_a_path_or_with_a_wrong_one_the_error_lists_them(tmp_path, form, path):
    data = saved_as(form, rows_with(SHAPES["tags.name"]), tmp_path)
    for keep in (None, "all"):
        with pytest.raises(NaivelyError, match=r"one of: 'tags\[\].id', 'tags\[\].name'"):
            trained(data, path, multilabel=keep)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_of_one_label_takes_one_from_a_path(tmp_path, form):
    data = saved_as(form, rows_with(SHAPES["tags.name"]), tmp_path)
    with pytest.raises(NaivelyError, match="row 3: this row has several labels, 'billing, login'"):
        trained(data, "tags.name")
    with pytest.warns(NaivelyWarning, match="3 rows have no label"):
        assert_learned(trained(data, "tags.name", multilabel="first"), {"billing": 6, "login": 3})


@pytest.mark.parametrize("form", ["jsonl", "json in csv", "dicts"])
def test_a_lone_label_may_be_written_without_its_object(tmp_path, form):
    rows = rows_with(lambda labels: {"choices": labels} if labels[1:] else "".join(labels))
    data = saved_as(form, rows, tmp_path)
    assert_learned(trained(data, "tags.choices", multilabel="all"))
    with pytest.raises(NaivelyError, match=r"one of: 'tags\.choices'"):
        trained(data, "tags", multilabel="all")


@pytest.mark.parametrize("form", ["jsonl", "parquet", "json in csv", "frame"])
@pytest.mark.parametrize(
    ("prefix", "label"),
    [("", "billing,login"), ("is_", "is_*"), ("cats.", "cats")],
)
def test_columns_of_0_and_1_are_named_together(tmp_path, form, prefix, label):
    rows = [
        {"text": text} | {prefix + name: int(name in labels) for name in COUNTS}
        for text, labels in zip(TEXTS, SETS, strict=True)
    ]
    assert_learned(trained(saved_as(form, rows, tmp_path), label, multilabel="all"))
    rows[1][f"{prefix}login"] = 2
    with pytest.raises(NaivelyError, match=r"row 2: .*login' stands for a label, but .* '2'"):
        trained(saved_as(form, rows, tmp_path), label, multilabel="all")


@pytest.mark.parametrize("form", FORMS)
def test_lists_of_0_and_1_give_labels_by_position(tmp_path, form):
    rows = rows_with(lambda labels: [int(name in labels) for name in COUNTS])
    model = trained(saved_as(form, rows, tmp_path), "tags", multilabel="all")
    assert_learned(model, {0: 6, 1: 6})
    assert_learned(model.forget(saved_as(form, rows[1:2], tmp_path)), {0: 6, 1: 5})
    with pytest.raises(NaivelyError, match="3 places, but there are 2 labels"):
        model.partial_fit([{"text": "a", "tags": [1, 0, 1]}])


def test_lists_of_numbered_labels_and_classes_in_brackets_stay_as_they_are():
    ids = rows_with(lambda labels: [["billing", "login"].index(name) for name in labels])
    assert_learned(trained(ids, "tags", multilabel="all"), {0: 6, 1: 6})
    ranges = rows_with(lambda labels: "[0, 5]" if labels else "[5, 9]")
    assert_learned(trained(ranges, "tags"), {"[0, 5]": 9, "[5, 9]": 3})


@pytest.mark.parametrize("joiner", [*"#;:~^@-_>\n\t、", "::", " | ", " -> ", "\r\n", " and ", " "])
@pytest.mark.parametrize("keep", [None, "all"])
def test_whatever_joins_labels_is_noticed_and_the_advice_works(joiner, keep):
    rows = [row for row in rows_with(joiner.join) if row["tags"]]
    with pytest.raises(NaivelyError, match="looks like several labels") as caught:
        trained(rows, "tags", multilabel=keep)
    name, separator = caught.value.fix.options[-1]
    assert (name, separator.isprintable()) == ("label_separator", True)
    assert_learned(trained(rows, "tags", label_separator=separator))


def test_a_name_of_two_words_is_no_pair_of_labels():
    names = [*"abcdefghijkl", "chicken", "stock", "chicken-stock", "stock_chicken"]
    rows = [{"text": "soup", "tags": name} for name in [*names, *map(str.upper, "mnopqrst")] * 2]
    assert len(trained(rows, "tags").classes_) == 24


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_hugging_face_metadata_names_the_classes(tmp_path, form):
    def with_features(cells, feature):
        info = {"info": {"features": {"text": {"_type": "Value"}, "tags": feature}}}
        table = pa.table({"text": TEXTS, "tags": cells}, metadata={"huggingface": json.dumps(info)})
        pq.write_table(table, tmp_path / "rows.parquet")
        return table if form == "arrow" else tmp_path / "rows.parquet"

    names = {"_type": "ClassLabel", "names": ["login", "billing"]}
    with pytest.warns(NaivelyWarning, match="3 rows have no label"):
        model = trained(with_features([1, 0, 1, -1] * 3, names), "tags")
    assert_learned(model, {"billing": 6, "login": 3})
    for feature in ({"_type": "List", "feature": names}, [names]):
        data = with_features([[1], [0], [0, 1], None] * 3, feature)
        assert_learned(trained(data, "tags", multilabel="all"))
    objects = [[{"id": 7, "kind": kind} for kind in kinds] for kinds in ([1], [0], [0, 1], [])]
    fields = {"id": {"_type": "Value"}, "kind": names}
    of_lists = [{key: [each[key] for each in row] for key in fields} for row in objects]
    for cells, feature in [
        (objects, [fields]),
        (of_lists, {"_type": "Sequence", "feature": fields}),
        ([{"inner": row} for row in objects[:3]] + [None], {"inner": [fields]}),
    ]:
        path = "tags.inner.kind" if "inner" in feature else "tags.kind"
        assert_learned(trained(with_features(cells * 3, feature), path, multilabel="all"))


def test_lists_of_0_and_1_are_never_one_label(tmp_path):
    rows = rows_with(lambda labels: [0, *(int(name in labels) for name in COUNTS)])
    for form, keep in [("json in csv", None), ("jsonl", None), ("jsonl", "first")]:
        with pytest.raises(NaivelyError, match="multilabel='all'"):
            trained(saved_as(form, rows, tmp_path), "tags", multilabel=keep)


def test_a_dict_may_leave_out_the_labels_that_it_lacks():
    rows = [{"text": t} | dict.fromkeys(s, True) for t, s in zip(TEXTS, SETS, strict=True)]
    model = trained(rows, "billing,login", multilabel="all")
    assert_learned(model.forget(rows[:1]), {"billing": 5, "login": 6})


def marked(on, off):
    return [
        {"text": text} | {f"Is_{name}": on if name in labels else off for name in COUNTS}
        for text, labels in zip(TEXTS, SETS, strict=True)
    ]


@pytest.mark.parametrize(
    "marks", ["YN", "tf", "X-", ("x", ""), ("✓", None), ("Checked", "Unchecked")]
)
def test_a_column_for_each_label_may_hold_the_usual_marks(marks):
    assert_learned(trained(marked(*marks), "is_*", multilabel="all"))


def test_unknown_words_for_yes_and_no_do_not_become_the_labels():
    with pytest.raises(NaivelyError, match=r"this cell is 'ja'\. Write 1"):
        trained(marked("ja", "nein"), "is_*", multilabel="all")


def test_a_letter_among_other_labels_is_a_label():
    rows = [{"text": "a", "tag1": "x", "tag2": "go"}, {"text": "b", "tag1": "go", "tag2": None}]
    assert trained(rows, "tag*", multilabel="all").show().classes == {"go": 2, "x": 1}


@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        (lambda labels: np.array([name in labels for name in COUNTS], int), {0: 6, 1: 6}),
        (lambda labels: np.array([name in labels for name in COUNTS], float), {0: 6, 1: 6}),
        (lambda labels: np.array([name in labels for name in COUNTS]), {0: 6, 1: 6}),
        (lambda labels: np.array([len(name) ** 3 // 2 for name in labels]), {"171": 6, "62": 6}),
        (lambda labels: [*np.array(labels)], COUNTS),
    ],
)
def test_labels_are_read_as_numpy_prints_them(shape, counts):
    rows = rows_with(lambda labels: str(shape(labels)))
    assert_learned(trained(rows, "tags", multilabel="all"), counts)


def issues(kinds):
    details = {"bug": (1, "red"), "task": (2, "blue"), "story": (3, "blue")}
    return [
        {
            "fields": {
                "summary": f"{TEXTS[at % 4]} {kind}",
                "project": kind[0],
                "type": {
                    "name": kind,
                    "id": details[kind][0],
                    "icon": {"colour": details[kind][1]},
                },
                "by": "ann",
            }
        }
        for at, kind in enumerate(kinds)
    ]


def left_out(model):
    return [column.name for column in model.show().columns if column.kind == "ignore"]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_what_describes_the_label_in_its_own_object_is_no_feature(tmp_path, form):
    rows = issues(["bug", "task", "story"] * 4)
    flat = pd.json_normalize(rows).to_dict("records")
    data = saved_as(form, rows if form == "jsonl" else flat, tmp_path)
    with pytest.warns(NaivelyWarning, match="is left out .it follows from the label"):
        assert left_out(trained(data, "fields.type.name")) == [
            "fields.type.id",
            "fields.type.icon.colour",
        ]
    wanted = dict.fromkeys(["fields.type.id", "fields.type.icon.colour"], "category")
    assert left_out(trained(data, "fields.type.name", columns=wanted)) == []


def test_a_count_of_the_labels_is_no_feature(tmp_path):
    rows = rows_with(lambda labels: {"nodes": [{"name": x} for x in labels], "count": len(labels)})
    with pytest.warns(NaivelyWarning, match="follows from the label"):
        model = trained(saved_as("jsonl", rows, tmp_path), "tags.nodes[].name", multilabel="all")
    assert left_out(model) == ["tags.count"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [2, 12])
def test_what_describes_the_row_stays_beside_the_label(tmp_path, size):
    rows = [
        {"data": {"text": text, "site": "web", "y": "ab"[at % 2]}}
        for at, text in enumerate(TEXTS[:size])
    ]
    assert left_out(trained(saved_as("jsonl", rows, tmp_path), "data.y")) == []


def test_in_an_object_of_the_whole_row_only_another_name_for_the_class_is_left_out(tmp_path):
    animals = [("bird", 1, True), ("fish", 2, False), ("mammal", 3, False)] * 8
    rows = [
        {"animal": {"type": kind, "code": code, "feathers": has, "legs": n % 5, "kg": n % 7}}
        for n, (kind, code, has) in enumerate(animals)
    ]
    with pytest.warns(NaivelyWarning, match="follows from the label"):
        model = trained(saved_as("jsonl", rows, tmp_path), "animal.type")
    assert left_out(model) == ["animal.code"]
