"""What `naively label` makes of files that are not tables."""

import pytest

import naively
from naively.apps.cli import main

server = pytest.importorskip("naively.apps.server", reason="the serve extra is not installed")

LINES = ["Hi, my card was charged twice", "where is my parcel", "late, again, and torn"]


@pytest.fixture
def label_all(monkeypatch, tmp_path):
    """Give each row of a file a label, and the model that `train` makes of the labels."""

    def answer_each(endpoints, *_):
        session = endpoints["/accuracy"].answer.__self__
        for position in range(session.view()["rows"]):
            session.ledger.answer(position, ["ab"[position % 2]])

    def label_all(name, content):
        data, labels = tmp_path / name, tmp_path / "labels.csv"
        data.write_text(content)
        assert main(["label", str(data), "--label", "team", "-o", str(labels), "--plain"]) == 0
        return naively.train(labels, "team", plain=True).show()

    monkeypatch.setattr(server, "run", answer_each)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    return label_all


@pytest.mark.parametrize(
    ("name", "lines", "columns"),
    [
        ("notes.txt", LINES, ["text"]),
        ("notes.txt", LINES[1:] + LINES[:1], ["text"]),
        ("notes.txt", ["text", *LINES], ["text"]),
        ("notes.txt", ["note\tplan", *(f"{line}\tpro" for line in LINES)], ["note", "plan"]),
        ("notes.csv", ["note", *(f'"{line}"' for line in LINES)], ["note"]),
    ],
)
def test_only_a_table_has_a_header(label_all, name, lines, columns):
    model = label_all(name, "\n".join(lines))
    assert (model.rows, [column.name for column in model.columns]) == (3, columns)


@pytest.mark.parametrize("name", ["inbox.mbox", "one.eml"])
def test_labelled_mail_trains_a_model_of_mail(label_all, name):
    messages = [f"From: a@example.com\nSubject: {line}\n\n{line}\n\n" for line in LINES]
    mailbox = "".join(f"From a@example.com Mon Jan  1 00:00:00 2024\n{each}" for each in messages)
    model = label_all(name, mailbox if name == "inbox.mbox" else messages[0])
    found = {column.name: column.kind for column in model.columns}
    assert found == dict.fromkeys(["subject", "headers", "body", "capitals"], "text")


@pytest.mark.filterwarnings("error")
def test_labels_of_mail_without_the_column_of_capitals_are_resumed(label_all, saved):
    row = 'hi,"from: a@example.com\nprecedence: bulk\ntext/plain",one,b'
    saved(f"subject,headers,body,team\n{row}\n", "labels.csv")
    head = "From a@example.com Mon Jan  1 00:00:00 2024\nFrom: a@example.com\nPrecedence: bulk\n"
    model = label_all("inbox.mbox", f"{head}Subject: hi\n\none\n\n{head}\ntwo\n")
    assert (model.rows, len(model.columns)) == (2, 3)
