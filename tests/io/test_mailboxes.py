import email
import gzip
import io
import mailbox
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import naively
from naively.base.errors import NaivelyError, NaivelyWarning
from naively.io.files import open_files
from naively.io.opened import read_options
from tests.io.messages import BODIES, ENVELOPE, mbox, message, save_corpus
from tests.io.reader import table

pytestmark = pytest.mark.filterwarnings("error")

A, B, C = (bytes(message(body)) for body in "abc")


def emlx(raw, flags=1):
    plist = b"<plist><dict><key>flags</key>\n\t<integer>%d</integer></dict></plist>" % flags
    return b"%-10d\n%s%s" % (len(raw), raw, plist)


LAYOUTS = {
    "Apple Mail's own files": {
        "ham.mbox/Info.plist": b"<plist/>",
        "ham.mbox/7F/Data/Attachments/1/2/forwarded.eml": C,
        "ham.mbox/7F/Data/Messages/1.emlx": emlx(A),
        "ham.mbox/7F/Data/Messages/2.partial.emlx": emlx(B),
        "spam.mbox/7F/Data/Messages/3.emlx": emlx(C),
    },
    "mailboxes": {"ham.mbox.gz": gzip.compress(mbox(A, B)), "spam": mbox(C), "spam.msf": b"index"},
    "files": {"ham/1.eml": A, "ham/old/2.EML": ENVELOPE + B, "spam/3.eml": C},
    "numbered files": {"ham/1.f3": ENVELOPE + A, "ham/2.a7": B, "spam/3": C},
    "Maildirs": {"ham/cur/1:2,S": A, "ham/new/2": B, "ham/tmp/9": C, "spam/cur/3": C},
    "Apple Mail": {"ham.mbox/mbox": mbox(A, B), "spam.mbox/mbox": mbox(C)},
    "mixed": {"ham/1.eml": A, "ham/2020.mbox": mbox(B), "spam.mbox": mbox(C)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_subfolders_and_mailboxes_name_the_classes(saved, tmp_path, layout):
    for name, contents in LAYOUTS[layout].items():
        saved(contents, name)
    read = table(tmp_path)
    assert (read["label"], read["body"]) == (["ham", "ham", "spam"], ["a", "b", "c"])


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        (["INBOX", "[Gmail].sbd/Sent Mail", "[Gmail].sbd/Spam"], ["INBOX", "Sent Mail", "Spam"]),
        (["A", "A.sbd/v1.2", "A.sbd/v1.2.sbd/C"], ["A", "A/v1.2", "A/v1.2/C"]),
        (["A/cur/1", "A.sbd/B/cur/1"], ["A", "A/B"]),
        (["Inbox/mbox", "Inbox/Spam/mbox", "ham/old/mbox"], ["Inbox", "Inbox/Spam", "ham"]),
        (["Inbox", "Inbox.mozmsgs/1.wdseml", "dovecot-users"], ["Inbox", "dovecot-users"]),
        (
            ["work/Inbox", "work/Inbox.msf", "work/Junk", "work/Junk.msf"],
            ["work/Inbox", "work/Junk"],
        ),
        (["cur/1", ".Entw&APw-rfe/cur/1", ".&BCEEPwQwBDw-/cur/1"], ["INBOX", "Спам", "Entwürfe"]),
        (["cur/1", ".Q&-A.2020/cur/1", ".R&D-team/cur/1"], ["INBOX", "Q&A.2020", "R&D-team"]),
        (["cur/1", ".[Gmail].Spam/cur/1", "[Gmail]/Bin/cur/1"], ["INBOX", "Spam", "Bin"]),
        (["Inbox/cur/1", "[Gmail]/Bin/cur/1", "[Gmail]/Spam/cur/1"], ["Inbox", "Bin", "Spam"]),
        (["ann/cur/1", "ann/.Junk/cur/1", "ann/Old/cur/1"], ["ann", "ann/Junk", "ann/Old"]),
        (["A.mbox/mbox", "A/B.mbox/mbox", "A/C.mbox/mbox"], ["A", "A/B", "A/C"]),
        (
            ["A/cur/1", ".A.directory/B/cur/1", ".A.directory/.B.directory/C/cur/1"],
            ["A", "A/B", "A/B/C"],
        ),
        (["A.mbox/B.mbox/7F/Messages/1.emlx", "A.mbox/7F/Messages/1.emlx"], ["A", "A/B"]),
    ],
)
def test_a_class_is_the_folder_that_its_owner_sees(saved, tmp_path, paths, classes):
    for path in paths:
        saved(emlx(A) if path.endswith("emlx") else A if "cur/" in path else mbox(A), path)
        for empty in ("new", "tmp") if "cur/" in path else ():
            (tmp_path / path).parent.with_name(empty).mkdir()
    assert sorted(table(tmp_path)["label"]) == sorted(classes)


@pytest.mark.parametrize("mark", [".mh_sequences", "cyrus.index"])
@pytest.mark.filterwarnings("ignore:.*not mail")
def test_a_numbered_mailbox_inside_another_is_a_class(saved, tmp_path, mark):
    for folder in ("inbox", "inbox/spam"):
        saved(A, f"{folder}/1")
        saved(b"", f"{folder}/{mark}")
    assert sorted(table(tmp_path)["label"]) == ["inbox", "inbox/spam"]


def test_beside_a_class_a_mailbox_is_one_whatever_its_name(saved, tmp_path):
    for name in ("2024", "shop.example"):
        saved(mbox(A, B), f"mail/{name}")
    assert set(table(tmp_path / "mail")["label"]) == {"mail"}
    saved(mbox(A), "mail/Inbox")
    saved(mbox(A), "mail/msg.Xq")
    with pytest.warns(NaivelyWarning, match="left out: 1, such as 'msg.Xq'"):
        assert set(table(tmp_path / "mail")["label"]) == {"2024", "shop.example", "Inbox"}


def test_a_mailbox_has_the_same_class_when_it_is_named_alone(saved):
    paths = saved(mbox(A), "A.sbd/B"), saved(mbox(A), "[Gmail].sbd/Spam")
    assert table(*paths)["label"] == ["A/B", "Spam"]


GMAIL = {
    b"Inbox,Important,Opened,Category Updates": "Inbox",
    b"Unread,Work,Spam": "Spam",
    b'Inbox,Starred,"Bills,\n paid"': "Bills, paid",
    b"Archived,=?UTF-8?Q?Re=C3=A7us?=": "Reçus",
    b"Opened,Archived": "Archived",
}


def test_takeouts_labels_are_the_classes_unless_the_mailboxes_were_sorted(saved):
    box = mbox(*(b"X-GM-THRID: 1\nX-Gmail-Labels: %s\n%s" % (labels, A) for labels in GMAIL))
    whole = saved(box, "Mail/All mail Including Spam and Trash.mbox")
    ham, spam = saved(box, "ham.mbox"), saved(mbox(B), "spam.mbox")
    for path in (whole, whole.parent, ham):
        assert table(path)["label"] == list(GMAIL.values())
    assert table(whole, spam)["label"] == [*GMAIL.values(), "spam"]
    assert set(table(ham, spam)["label"]) == {"ham", "spam"}
    forged = saved(mbox(b"Received: by mx\nX-Gmail-Labels: Work\n" + A), "Inbox")
    assert table(forged)["label"] == ["Inbox"]


@pytest.mark.parametrize(
    ("kept", "deleted"),
    [
        (b"X-Mozilla-Status: 8001", b"X-Mozilla-Status: 0009"),
        (b"X-Mozilla-Status: 0007", b"X-Mozilla-Status: 100C"),
        (b"X-Mozilla-Status2: 10010000", b"X-Mozilla-Status2: 10200000"),
        (b"X-Status: AF", b"X-Status: AD"),
        (b"X-IMAPbase: 1135694114 0000000927", b"X-IMAP: 1135694114 0000000927"),
        (b"X-Status: Delivered", b"X-Status: D"),
        (b"X-Evolution: 0000000a-0010", b"X-Evolution: 0000000a-0012"),
    ],
)
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_deleted_messages_are_left_out_and_counted(saved, monkeypatch, kept, deleted, end):
    box = mbox(deleted + b"\n" + B, kept + b"\n" + A + deleted + b"\n").replace(b"\n", end)
    path = saved(box, "mail/Inbox")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(box)))
    for data in (path, path.parent, "-"):
        with pytest.warns(NaivelyWarning, match="deleted are left out: 1"):
            assert table(data, expect=["body"])["body"] == [f"a\n{deleted.decode()}"]
    # Outside a mailbox, the mark is the sender's.
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(mbox(deleted + b"\n" + B))))
    for data in ("-", saved(deleted + b"\n" + B, "one.eml")):
        assert table(data, expect=["body"])["body"] == ["b"]


def test_deleted_files_are_left_out_and_counted(saved, tmp_path):
    saved(A, "a/cur/1.HOST:2,RS")
    saved(B, "a/cur/2.HOST:2,ST")
    saved(emlx(B, flags=8590195715), "b/1.emlx")
    saved(B, "c/,3")
    for colon in "_;\uf022":
        saved(B, f"a/cur/4.HOST,S=2{colon}2,STa")
    with pytest.warns(NaivelyWarning, match="deleted are left out: 6"):
        assert table(tmp_path)["body"] == ["a"]


def test_a_maildir_that_has_lost_its_empty_folders_keeps_its_subfolders(saved, tmp_path):
    for path in ("cur/1", "Junk/cur/1", "Work/cur/1", "Work/Old/cur/1"):
        saved(A, path)
    assert table(tmp_path)["label"] == ["INBOX", "Junk", "Work", "Work/Old"]


def test_outlooks_files_are_refused_by_name(saved, tmp_path):
    files = saved(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "ham/1.msg"), saved(b"!BDN", "x/old.pst")
    for data in (*files, tmp_path):
        with pytest.raises(NaivelyError, match=r"Outlook's own \.(msg|pst) .* as \.eml files"):
            table(data)
    with pytest.raises(NaivelyError, match="Outlook's own"):
        table(tmp_path, format="mail")
    assert table(saved(A, "text.msg"), expect=["body"])["body"] == ["a"]


def test_each_folder_or_mailbox_that_is_named_is_a_class(saved, tmp_path):
    saved(A, "ham/1.eml")
    saved(ENVELOPE + B, "ham/msg.Xq")
    saved(b"", "empty.mbox")
    paths = tmp_path / "ham", tmp_path / "empty.mbox", saved(mbox(C), "Junk")
    assert table(*paths)["label"] == ["ham", "ham", "Junk"]


def test_a_maildir_with_folders_has_an_inbox(tmp_path):
    box = mailbox.Maildir(tmp_path / "Maildir")
    box.add(A)
    assert table(tmp_path / "Maildir")["label"] == ["Maildir"]
    box.add_folder("Junk").add(b"Subject: caf\xc3\xa9\n\n\xff")
    box.get_folder("Junk").add(b"")
    read = table(tmp_path / "Maildir")
    assert read["label"] == ["INBOX", "Junk", "Junk"]
    assert sorted(read["subject"]) == ["", "café", "note"]


def test_a_message_that_is_marked_as_read_meanwhile_is_still_found(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("naively.io.mailboxes.BLOCK_BYTES", 1)
    *_, last = [saved(A, f"{'cur' if n < 9 else 'new'}/{n}") for n in range(10)]
    batches = open_files([tmp_path], read_options()).batches()
    next(batches)
    last.rename(tmp_path / "cur" / "9:2,S")
    assert len(list(batches)) == 9


def test_other_files_are_left_out_with_a_warning_and_the_option_reads_them(saved, tmp_path):
    saved(A, "ham/1.eml")
    saved("no headers", "ham/notes")
    with pytest.warns(NaivelyWarning, match="left out: 1, such as 'ham/notes'.*format='mail'"):
        assert table(tmp_path, expect=["body", "file"])["file"] == ["ham/1.eml"]
    assert table(tmp_path, format="mail")["body"] == ["a", "no headers"]


def test_the_sender_is_a_column_on_request(saved):
    assert table(saved(A, "1.eml"), expect=["from"])["from"] == ["Ann <ann@example.org>"]


def test_documents_that_only_start_with_a_sender_and_a_subject_stay_texts(saved, tmp_path):
    saved("From: a\nSubject: b\n\nc", "news/1")
    assert list(table(tmp_path)) == ["label", "text"]


@pytest.mark.parametrize("contents", [A, ENVELOPE + A, gzip.compress(A), b"From: x\nTo: y\n\na"])
def test_standard_input_is_recognised(monkeypatch, contents):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert table("-", expect=["body"])["body"] == ["a"]


@pytest.fixture
def model(tmp_path):
    return naively.train(save_corpus(tmp_path / "mail"), plain=True)


def test_a_message_gets_one_answer_in_every_form(model, saved):
    mail = message("a cash prize")
    forms = [[mail], [bytes(mail)], [mail.as_string()], saved(bytes(mail), "one.eml")]
    forms += [saved(mbox(mail), "box"), saved(bytes(mail), "inbox/cur/1").parents[1]]
    forms += [saved(emlx(bytes(mail)), "1.emlx")]
    expected = [[model.predict_one(mail).probabilities[label] for label in model.classes_]]
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), expected)
    assert model.predict_one("a cash prize").label == model.explain(bytes(mail)).label == "spam"


def test_messages_come_in_any_flat_collection(model, saved):
    expected = model.predict_proba([A, B])
    with closing(mailbox.mbox(saved(mbox(A, B), "two.mbox"))) as box:
        for messages in (box, pd.Series([A, B], [5, 3]), np.array([A, B], object)):
            np.testing.assert_allclose(model.predict_proba(messages), expected)


def test_a_message_that_was_parsed_from_a_string_may_hold_any_character(model):
    text = "From: ann@example.org\nSubject: café\n\nclaim your € prize\n"
    found = model.predict_proba([email.message_from_string(text)])
    np.testing.assert_allclose(found, model.predict_proba([text]))


def test_fit_parses_message_objects():
    latin = b"Subject: hi\nContent-Type: text/plain; charset=us-ascii\n\ncaf\xe9 menu\n"
    messages = [*map(email.message_from_bytes, (A, latin))]
    model = naively.NaiveBayes(plain=True).fit(messages, ["ham", "spam"])
    assert list(model.feature_names_in_) == ["subject", "headers", "body", "capitals"]
    assert model.predict([latin, A]).tolist() == ["spam", "ham"]


def test_a_correction_needs_a_class_and_can_be_forgotten(model, saved):
    path = saved(bytes(message("agenda lottery lottery lottery lottery")), "one.eml")
    before = model.predict_proba(path)
    with pytest.raises(NaivelyError, match=r"without a class.*as_='spam'"):
        model.partial_fit(path)
    assert model.partial_fit(path, as_="spam").predict(path).tolist() == ["spam"]
    np.testing.assert_allclose(
        model.forget([path.read_bytes()], as_="spam").predict_proba(path), before
    )
    for wrong in [{"y": ["spam"], "as_": "spam"}, {"as_": ["spam"]}, {"as_": " "}]:
        with pytest.raises(NaivelyError, match="as_"):
            model.partial_fit(path, **wrong)


def test_a_model_of_messages_as_texts_keeps_reading_them_so(saved, tmp_path):
    texts = {}
    for label, bodies in BODIES.items():
        for number, body in enumerate(bodies):
            raw = bytes(message(body, X_Note=label))
            texts[saved(raw.replace(b"\n", b"\r\n"), f"mail/{label}/{number}.eml")] = raw.decode()
    folder = tmp_path / "mail"
    model = naively.train(folder, format="folder", plain=True, columns="text")
    expected = model.predict_proba(list(texts.values()))
    for data in (folder, list(texts), saved(mbox(*map(str.encode, texts.values())), "all.mbox")):
        np.testing.assert_allclose(model.predict_proba(data), expected)
    np.testing.assert_allclose(naively.train(folder, like=model).predict_proba(folder), expected)
    np.testing.assert_allclose(
        model.partial_fit(folder).forget(folder).predict_proba(folder), expected
    )
