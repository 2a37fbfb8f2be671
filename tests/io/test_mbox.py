import io

import pytest
from hypothesis import given, strategies as st

from naively.io.mbox import messages
from tests.io.messages import ENVELOPE

LINES = [b"Subject: a", b"", b"From here on, at 10:30", b">From x", b"x" * 700, b"\xff"]


@given(
    st.lists(st.lists(st.sampled_from(LINES), min_size=1).map(b"\n".join), min_size=1),
    st.sampled_from([50, 333, 2**18]),
    st.sampled_from([ENVELOPE, b"From - Tue Jul 30 9:05:11 +0000 2024\r\n"]),
)
def test_an_mbox_is_split_at_its_envelopes_whatever_the_block_size(mails, size, envelope):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("naively.io.mbox._BLOCK_BYTES", size)
        found = messages(io.BytesIO(b"".join(envelope + mail + b"\n" for mail in mails)))
        assert [each.strip() for each in found] == [mail.strip() for mail in mails]


def test_a_byte_order_mark_does_not_hide_the_first_envelope():
    box = io.BytesIO(b"\xef\xbb\xbf" + ENVELOPE + b"a\n" + ENVELOPE + b"b")
    assert list(messages(box)) == [b"a", b"b"]


def test_a_message_past_the_limit_is_cut_and_the_next_is_whole(monkeypatch):
    monkeypatch.setattr("naively.io.mbox.MAX_MESSAGE_BYTES", 10)
    box = io.BytesIO(ENVELOPE + b"a" * 10**6 + b"\n" + ENVELOPE + b"next")
    assert list(messages(box)) == [b"a" * 10, b"next"]


PATCH = b"see\n\nFrom 1a2b3c Mon Sep 17 00:00:00 2001\nFrom: bo@example.net\n\n+line\n"


@pytest.mark.parametrize("size", [50, 2**18])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(("error", "count"), [(0, 3), (-9, 5), (20, 5), (10**6, 5)])
def test_a_stated_length_holds_a_message_together_if_it_fits(monkeypatch, size, end, error, count):
    monkeypatch.setattr("naively.io.mbox._BLOCK_BYTES", size)
    body = PATCH.replace(b"\n", end)
    patch = b"Content-Length: %d%s%s" % (len(body) + error, end * 2, body)
    mails = [patch, b"Subject: a" + end, patch]
    found = list(messages(io.BytesIO(b"".join(ENVELOPE + mail + end for mail in mails))))
    assert len(found) == count
    assert error or [each.strip() for each in found] == [mail.strip() for mail in mails]
