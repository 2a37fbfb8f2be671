"""A model file that is damaged gives a clear error, never a crash or a wrong answer."""

import contextlib
import hashlib
import io
import json
import random
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import naively
from naively import NaivelyError
from naively.classifier import classifier_of
from naively.model import storage
from tests.model.models import KINDS, ROWS, trained

TICKETS = Path(__file__).parents[2] / "examples" / "tickets.csv"
ODD_VALUES = [None, -1, 0, 1, 2**31, 2**63, 1e308, -1e308, 0.5, "", "months", [], {}, True]
USES = [
    lambda model: np.allclose(model.predict_proba(ROWS[:20]).sum(axis=1), 1),
    lambda model: str(model.decide(ROWS[:3], precision=0.6, explain=2)),
    lambda model: str(model.explain(ROWS[0])),
    lambda model: str(model.show()),
    lambda model: model.to_sql("sqlite", "orders"),
    lambda model: model.partial_fit(ROWS[:1]).forget(ROWS[:1]),
]


@pytest.fixture(scope="module", params=KINDS)
def content(request):
    return storage.to_bytes(trained(request.param))


def signed(unsigned):
    return bytes(unsigned) + hashlib.sha256(unsigned).digest()


def unpack(content):
    opened = storage.Container(io.BytesIO(content), "model")
    body, size = bytes(opened.body), opened.header_size
    return json.loads(body[:size]), bytearray(body[size + -size % 8 :])


def pack(header, arrays, version=storage.FORMAT_VERSION, tokenizer=1, claimed=None):
    header = json.dumps(header).encode()
    body = header + bytes(-len(header) % 8) + arrays
    packed = pa.compress(body, "zstd", asbytes=True)
    sizes = len(header), claimed or len(body), len(packed)
    return signed(struct.pack("<8sIIQQQ", storage.MAGIC, version, tokenizer, *sizes) + packed)


def is_refused(content):
    """False if the file opens, in which case it must work as a model."""
    try:
        model = classifier_of(storage.from_bytes(content))
    except NaivelyError:
        return True
    for use in USES:
        with contextlib.suppress(NaivelyError):
            assert use(model)
    return False


def places(node):
    """Every (container, key) of a JSON value, with few from any long list."""
    keys = node if isinstance(node, dict) else range(len(node))[:12]
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_repacking_unchanged_gives_a_file_that_opens(content):
    assert not is_refused(pack(*unpack(content)))


def test_any_cut_or_changed_byte_is_refused(content):
    dice = random.Random(0)
    for at in [*range(40), *dice.sample(range(len(content)), 200)]:
        assert is_refused(content[:at])
        assert is_refused(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])


def test_changed_bytes_under_a_right_checksum(content):
    dice, refused = random.Random(1), 0
    for at in [*range(40), *dice.sample(range(len(content) - 32), 60)]:
        altered = bytearray(content[:-32])
        altered[at] ^= dice.randrange(1, 256)
        refused += is_refused(signed(altered))
    assert refused > 80


@pytest.mark.filterwarnings("ignore")
def test_a_changed_header_under_a_right_checksum(content):
    dice, refused = random.Random(2), 0
    for _ in range(200):
        header, arrays = unpack(content)
        node, key = dice.choice(list(places(header)))
        node[key] = dice.choice(ODD_VALUES)
        refused += is_refused(pack(header, arrays))
    assert refused > 100


def test_changed_counts_under_a_right_checksum(content):
    dice, refused = random.Random(3), 0
    for _ in range(100):
        header, arrays = unpack(content)
        arrays[dice.randrange(len(arrays))] = dice.choice([0, 127, 128, 255])
        refused += is_refused(pack(header, arrays))
    # Many changes give the counts of other rows, which no check can tell.
    assert 10 < refused < 100


@pytest.mark.parametrize("change", [{"name": "other"}, {"kind": "ignore"}, {"kind": "binary"}])
def test_a_column_whose_kind_does_not_match_its_feature_is_refused(content, change):
    header, arrays = unpack(content)
    next(c for c in header["schema"]["columns"] if c["name"] == "right").update(change)
    assert is_refused(pack(header, arrays))


def test_a_claim_of_a_huge_body_is_refused_before_it_is_allocated(content):
    with pytest.raises(NaivelyError, match="sizes that it states are impossible"):
        storage.from_bytes(pack(*unpack(content), claimed=2**40))


@pytest.mark.parametrize("newer", [{"version": 99}, {"tokenizer": 99}])
def test_a_newer_file_asks_for_an_upgrade(content, newer):
    with pytest.raises(NaivelyError, match="Upgrade naively"):
        storage.from_bytes(pack(*unpack(content), **newer))


def test_a_foreign_file_is_named_as_such():
    with pytest.raises(NaivelyError, match=r"tickets\.csv is not a naively model"):
        naively.load(TICKETS)


def test_the_report_goes_by_the_counts_whatever_the_options_say(content, tmp_path):
    header, arrays = unpack(content)
    header["options"]["plain"] = not header["options"]["plain"]
    classifier_of(storage.from_bytes(pack(header, arrays))).report(tmp_path / "page.html")
    assert "What the columns say" in (tmp_path / "page.html").read_text("utf-8")
