import email
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest
from hypothesis import given, strategies as st

from naively.base.limits import MAX_MESSAGE_PARTS, MAX_NESTING
from naively.io.memory import COLUMNS
from naively.io.message import message_cells, message_row
from tests.io.messages import ENVELOPE, message


def cells(raw, charset=None):
    return message_row(bytes(raw), COLUMNS, charset)


def with_parts():
    mail = message("plain words", "Grüße", X_Mailer="Pine", Message_ID="<12.ab@mx.example.org>")
    mail["Date"] = "Mon, 01 Jan 2024 09:00:00 -0500"
    page = (
        "<style>p {color: red}</style><p>V<b>ia</b><!-- x -->gra &amp; caf&eacute;</p>next"
        '<a href="http://bank.example@Shop.&#101;xample:80/buy?a=1">here</a><script>run()</script>'
    )
    mail.add_alternative(page, subtype="html", cte="base64")
    mail.add_attachment(b"MZ hidden", "application", "zip", filename="résumé.zip")
    mail.add_attachment("hidden too", filename="notes.txt")
    return mail


def test_a_message_is_one_row_of_what_its_reader_sees():
    mail = with_parts()
    mail.replace_header("Subject", "WIN NOW! ÖL")
    mail["Reply-To"], mail["Precedence"] = "x@mail.example.co", "bulk"
    row = cells(mail)
    assert (row["body"], row["capitals"]) == ("Viagra & café nexthere", "WIN NOW! ÖL")
    assert "messageidsame replytoother toother sendernone recipients1" in row["headers"]
    assert "bulk" not in row["headers"]


def test_a_model_without_the_column_of_capitals_gets_the_row_that_it_counted():
    hidden = message(Sender="a@b.example")
    hidden.set_content("<p hidden>unseen</p>seen", "html")
    row = message_row(bytes(hidden), COLUMNS[:3])
    assert (row["body"], "sender: a@b.example" in row["headers"]) == ("unseen seen", True)
    assert cells(hidden)["body"] == "seen"
    assert message_row(bytes(with_parts()), COLUMNS[:3]) == {
        "subject": "Grüße",
        "headers": "from: Ann <ann@example.org>\nto: bo@example.net\nx-mailer: Pine\n"
        "message-id: id0xa mx.example.org\ndate: zoneminus0500\nmime-version\n"
        "multipart/mixed multipart/alternative text/plain utf-8 7bit text/html utf-8 base64 "
        "application/zip base64 text/plain utf-8 7bit\n"
        "shop.example\napplication/zip résumé.zip\ntext/plain notes.txt",
        "body": "plain words\n\nViagra & café nexthere",
    }


@pytest.mark.parametrize(
    ("declared", "written", "text"),
    [
        ("iso-8859-1", "cp1252", "café €5"),
        ("koi8-r", "koi8-r", "привет"),
        ("gb2312", "gbk", "發票"),
        ("iso-2022-jp", "iso-2022-jp", "広告"),
        ("windows-31j", "cp932", "①広告"),
        ("gb_2312-80", "gbk", "发票"),
        ("cp932", "cp932", "①広告"),
        ("cp936", "gbk", "发票"),
        ("cp949", "cp949", "광고"),
        ("cp950", "big5", "廣告"),
        ("Latin-1", "latin-1", "café"),
        ("ks_c_5601-1987", "cp949", "광고"),
        ("us-ascii", "latin-1", "café"),
        ("DEFAULT_CHARSET", "utf-8", "café"),
        ("hex", "utf-8", "cafe"),
        ("punycode", "utf-8", "cafe"),
        ("a\0b", "utf-8", "cafe"),
    ],
)
def test_text_is_read_by_its_declared_character_set_or_else_as_utf8(declared, written, text):
    raw = f'Subject: {text}\nContent-Type: text/plain; charset="{declared}"\n\n{text}'
    row = cells(raw.encode(written))
    assert (row["subject"], row["body"]) == (text, text)


def test_a_comment_may_follow_the_character_set():
    assert cells(b"Content-Type: text/plain; charset=latin1 (Western)\n\n\xe9")["body"] == "é"


def test_a_string_is_already_decoded_whatever_it_declares():
    text = "From: a@example.org\nSubject: café\nContent-Type: text/plain; charset=koi8-r\n\n€5"
    for given_as in (text, email.message_from_string(text)):
        row = message_cells(given_as, COLUMNS)
        assert (row["subject"], row["body"]) == ("café", "€5")


@pytest.mark.parametrize("label", ["utf-16", "iso-2022-kr"])
def test_a_bodys_character_set_does_not_garble_plain_headers(label):
    assert (
        cells(f"Subject: hi\nContent-Type: text/plain; charset={label}\n\n".encode())["subject"]
        == "hi"
    )


def test_a_given_character_set_is_for_text_that_declares_none():
    assert cells("Subject: x\n\nпривет".encode("cp1251"), "cp1251")["body"] == "привет"


@pytest.mark.parametrize(
    "stamp",
    [
        b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9\n\ttests=BAYES_99",
        b"X-Naively: spam; probability=1.0000",
        b"X-Filter-Of-Tomorrow: junk",
        b"X-Gmail-Labels: Spam\nStatus: RO",
        b"Received: from localhost by mx (amavisd-new, quarantine)",
    ],
)
def test_what_a_filter_or_a_mail_program_adds_changes_nothing(stamp):
    assert cells(stamp + b"\n" + bytes(message())) == cells(message())


@pytest.mark.parametrize("tag", ["[SPAM] ", "*****SPAM***** ", "{Spam?} ", "***SPAM(7.2)*** "])
def test_a_verdict_in_the_subject_is_removed(tag):
    assert cells(message(subject=f"{tag}is spam bad"))["subject"] == "is spam bad"


def test_a_message_inside_a_filters_report_is_read_alone_unless_the_sender_wrote_the_report():
    received = "from localhost by mx.example.net with SpamAssassin (version 4.0.1); Mon, 1 Jan"
    report = message("the wrapper", Received=received)
    report.add_attachment(message("the offer"), params={"x-spam-type": "original"})
    assert cells(report) == cells(message("the offer"))
    sent = b"Received: from shop.example by mx.example.net\n" + bytes(report)
    for forged in (sent, bytes(report).replace(b"Received", b"X-Other")):
        assert cells(forged)["body"] == "the wrapper\n\nthe offer"


def test_the_row_does_not_depend_on_how_the_message_is_stored():
    raw = bytes(message("one\nFrom here on"))
    stored = [raw.replace(b"\n", b"\r\n"), ENVELOPE + raw.replace(b"\nFrom ", b"\n>From ") + b"\n"]
    stored.append(b"%d   \n%s<plist><dict></dict></plist>" % (len(raw), raw))
    stored.append(raw.replace(b"\n", b"\r"))
    assert [cells(each) for each in stored] == [cells(raw)] * 4


TEXTS = st.text("ab -\n", max_size=9).map(lambda text: ("plain", text))
TREES = st.recursive(TEXTS, lambda inner: st.tuples(st.just("mixed"), st.lists(inner, min_size=1)))


def built(tree):
    kind, content = tree
    return MIMEText(content) if kind == "plain" else MIMEMultipart(kind, None, map(built, content))


@given(TREES)
def test_parts_are_cut_as_the_standard_library_cuts_them(tree):
    raw = bytes(built(tree))
    leaves = [part for part in email.message_from_bytes(raw).walk() if not part.is_multipart()]
    texts = [part.get_payload().strip() for part in leaves]
    assert cells(raw)["body"] == "\n\n".join(filter(None, texts))


def nested(depth):
    levels = (
        b'Content-Type: multipart/mixed; boundary="b%d"\n\n--b%d\n' % (n, n) for n in range(depth)
    )
    return b"Subject: deep\n" + b"".join(levels) + b"\nthe words"


def test_past_a_limit_the_body_is_read_as_plain_text():
    assert cells(nested(MAX_NESTING))["body"] == "the words"
    wide = nested(1) + b"\n--b0\n\nmore" * MAX_MESSAGE_PARTS
    for row in map(cells, [nested(MAX_NESTING + 1), nested(5000), wide]):
        assert row["subject"] == "deep"
        assert row["body"].startswith("--b0")
        assert "the words" in row["body"]


def test_what_is_past_the_size_limit_is_not_read(monkeypatch):
    monkeypatch.setattr("naively.io.message.MAX_MESSAGE_BYTES", 16)
    assert cells(b"Subject: a\n\nkept lost")["body"] == "kept"


PIECES = [
    *(
        b"\n",
        b"\n\n",
        b"\r",
        b"\0",
        b"\xff",
        b"--b\n",
        b"=?",
        b"?=",
        b"<",
        b"<![x",
        b"&#" + b"9" * 5000,
    ),
    *(
        b"=?utf-7?q?+2AA-?=",
        b"=?x?b?a?=",
        b"=?\xe9?q?=E9?=",
        b"; filename*=x'y'%ff",
        b"; name*0*=a; name*=b",
    ),
    *(b"; charset*=\0''a", b"; boundary=b", b"; charset=utf-16", b"begin 644 x\n"),
    b"\nContent-Type: multipart/mixed",
    b"\nContent-Type: message/rfc822",
    b"\nContent-Type: message/delivery-status",
    b"\nContent-Type: text/html",
    b"\nContent-Transfer-Encoding: base64",
    b"\nContent-Transfer-Encoding: uuencode",
    b"\nSubject: ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(0, 1200))
def test_no_damage_raises(pieces, at):
    whole = bytes(with_parts())
    for raw in (b"To: a" + b"".join(pieces), whole[:at] + b"".join(pieces) + whole[at:]):
        assert len([cell.encode() for cell in cells(raw).values()]) == len(COLUMNS)


@pytest.mark.parametrize(
    ("headers", "body", "text"),
    [
        (b"Content-Transfer-Encoding: base64 ", b"cHJpemU=", "prize"),
        (b'Content-Transfer-Encoding:\n "BASE64";', b"cHJpemU=", "prize"),
        (b"Content-Transfer-Encoding: quoted-printable (x)", b"pr=\nize", "prize"),
        (b"Content-Transfer-Encoding: base64", b"cHJpemVzI", "prizes"),
        (b"Content-Transfer-Encoding: base64", b"cHI=\naX!pl", "prize"),
        (b"Content-Transfer-Encoding: base64", b"cHJpemVz\n--\nthe list", "prizes\n--\nthe list"),
        (b"Content-Transfer-Encoding: base64", b"cHJp emVz\nIGF 0IG xhc3Q=", "prizes at last"),
        (b"Content-Transfer-Encoding: base64", b"cHJpemVz\n\nthe list", "prizes\n\nthe list"),
        (b"Content-Transfer-Encoding: x-uuencode", b"begin 644 x\n%<')I>F4 \n \nend", "prize"),
        (b"To: a\nbroken line\nContent-Transfer-Encoding : base64", b"cHJpemU=", "prize"),
        (b"Content-Type: text/html charset=utf-8", b"<b>prize</b>", "prize"),
        (b"Content-Type: text/plain; charset=windows-874", b"\xa1\xa2", "กข"),
        (b"Content-Type: text/plain; charset=ISO-8859-8-I", b"\xf9\xec", "של"),
        (b"Content-Type: text/plain; charset=x-sjis", b"\x82\xa0", "あ"),
    ],
)
def test_a_malformed_message_is_decoded_as_a_mail_reader_would(headers, body, text):
    assert cells(headers + b"\n\n" + body)["body"] == text
