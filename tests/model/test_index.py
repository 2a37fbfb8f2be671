"""A vocabulary that stays in its file's index acts as one in memory does, and is as safe."""

import contextlib
import os
import pickle
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

import naively
from naively import NaivelyError, _kernel
from naively.classifier import classifier_of
from naively.model import storage, vocabulary
from naively.model.tokenizer import Tokenizer
from naively.model.vocabulary import TermTally
from tests.model.models import KINDS, ROWS, trained
from tests.threads import on_threads

PAGE = _kernel.PAGE_SIZE
TOKENIZER = Tokenizer(2, markers=True, opening=1, stem=2)
# Lengths on both sides of each that the index treats apart.
WORDS = ["a", "b", "é", *("w" * n + end for n in (14, 15, 31, 32, 253, 254, 300) for end in "xy")]
documents = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)
weights = st.sampled_from([1, 1, 2, 0.5, 300, 2**33])
corpora = st.lists(st.tuples(documents, st.integers(0, 2), weights), max_size=12)


@pytest.fixture(autouse=True, scope="module")
def everything_is_indexed_and_read_on_demand():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vocabulary, "_INDEX_FROM", 0)
        patch.setattr(storage, "_ON_DEMAND_FROM", 0)
        yield


def counted(corpus, classes=3, into=None):
    tally = TermTally(classes) if into is None else into
    texts, labels, amounts = ([row[i] for row in corpus] for i in range(3))
    labels, amounts = np.array(labels, np.int32), np.array(amounts, float)
    tally.count_texts(TOKENIZER, texts, labels, amounts, presence=False)
    return tally


def opened(index, classes=3):
    return TermTally.from_index(_kernel.Pages(index, _kernel.checksums(index), b"model"), classes)


def observed(tally):
    """All that can be asked of a tally, without its ids."""
    texts, keys = [" ".join(WORDS), "a a b", "unseen", ""], tally.pattern_keys()
    table = np.column_stack([tally.dense(keys), tally.groups(keys), tally.key_totals(keys)])
    matrix, _ = tally.encode(TOKENIZER, texts, presence=False)
    return (
        {name: array.tolist() for name, array in tally.arrays().items()},
        (tally.sizes().tolist(), tally.totals().tolist(), tally.dense(tally.find(WORDS)).tolist()),
        (tally.terms(matrix.indices), matrix.values.tolist(), matrix.offsets.tolist()),
        [sums.tolist() for sums in tally.sum(TOKENIZER, texts, table, presence=True)],
        tally.dense(tally.pattern_keys(tally.find(WORDS))).tolist(),
        tally.index().tobytes(),
    )


@settings(max_examples=60)
@given(corpora, corpora, corpora, st.sampled_from([3, 12]))
def test_an_index_learns_and_forgets_as_memory_does(kept, dropped, later, classes):
    tally = opened(counted(kept + dropped, classes).index(), classes)
    assert observed(tally) == observed(counted(kept + dropped, classes))
    tally.add(counted(later, classes))
    tally.subtract(counted(dropped, classes))
    assert observed(tally) == observed(counted(kept + later, classes))
    assert observed(pickle.loads(pickle.dumps(tally))) == observed(tally)
    assert observed(counted(dropped, into=tally)) == observed(
        counted(kept + later + dropped, classes)
    )


@settings(max_examples=30)
@given(corpora, st.permutations([0, 1, 2, 3]))
def test_an_index_follows_its_classes_as_they_move_and_go(corpus, order):
    tally = opened(counted(corpus).index())
    tally.subtract(counted([row for row in corpus if row[1] == 1]))
    tally.move_classes(np.array([order[0], -1, order[2]], np.int32), 4)
    moved = [(text, order[label], weight) for text, label, weight in corpus if label != 1]
    assert observed(tally) == observed(counted(moved, 4))


def test_many_terms_and_patterns_are_all_found():
    values = [f"v{n}" for n in range(70_000)]
    numbers, tally = np.arange(len(values), dtype=np.int32), TermTally(3)
    tally.count_values(values, numbers, numbers % 3, numbers + 1.0)
    index = tally.index()
    with on_threads(1):
        assert index.tobytes() == tally.index().tobytes()
    stored = opened(index)
    ids = stored.find(values)
    assert stored.terms(ids) == values
    assert np.array_equal(stored.dense(ids), tally.dense())
    assert (stored.find([f"u{n}" for n in range(70_000)]) == -1).all()


def test_a_page_checksum_is_xxh64():
    # A Zstandard frame of one raw block, which is refused unless it ends in the block's XXH64.
    page = np.frombuffer(random.Random(0).randbytes(PAGE), np.uint8)
    frame = struct.pack("<IBHHB", 0xFD2FB528, 0x64, PAGE - 256, PAGE << 3 | 1, 0)
    frame += page.tobytes() + _kernel.checksums(page).tobytes()[:4]
    assert pa.decompress(frame, PAGE, "zstd").to_pybytes() == page.tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_every_family_answers_from_an_index(kind, tmp_path):
    model = classifier_of(trained(kind))
    model.save(tmp_path / "model")
    loaded = naively.load(tmp_path / "model")
    for rows in (ROWS[:1], ROWS):
        np.testing.assert_allclose(
            loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12
        )
    assert str(loaded.explain(ROWS[0])) == str(model.explain(ROWS[0]))
    assert loaded.show().classes == model.show().classes


@pytest.fixture
def large(tmp_path):
    """The path of a model of a few hundred pages, and texts that between them have every term."""
    texts = [" ".join(f"word{row}x{n}" for n in range(50)) for row in range(1000)]
    naively.NaiveBayes(plain=True).fit(texts, ["a", "b"] * 500).save(tmp_path / "model")
    return tmp_path / "model", texts


def test_a_forgotten_word_leaves_the_file(large):
    path, texts = large
    before = path.read_bytes()
    naively.load(path).partial_fit(["hush word1x1"], ["secret"]).save(path)
    assert b"hush" in path.read_bytes()
    naively.load(path).forget(["hush word1x1", texts[7]], ["secret", "b"]).save(path)
    assert b"word7x1" in before
    assert not any(word in path.read_bytes() for word in (b"hush", b"word7x1"))


def test_a_reader_keeps_its_model_when_the_file_is_replaced(large):
    path, texts = large
    reader = naively.load(path)
    naively.NaiveBayes(plain=True).fit(["other", "words"], ["c", "d"]).save(path)
    assert reader.predict(texts).tolist() == ["a", "b"] * 500


@pytest.mark.skipif(os.name == "nt", reason="Windows reads the whole file at once")
def test_a_prediction_reads_and_checks_only_the_pages_that_it_needs(large):
    path, texts = large
    content, dice, refused = path.read_bytes(), random.Random(0), 0
    expected = naively.load(path).predict_one("word1x1 word2x2")
    for at in dice.sample(range(len(content)), 40):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            assert naively.load(path).predict_one("word1x1 word2x2") == expected
        except NaivelyError:
            refused += 1
        with pytest.raises(NaivelyError, match="model is damaged"):
            naively.load(path).predict(texts)
        with pytest.raises(NaivelyError, match="model is damaged"):
            naively.load(path).save(path)
    assert refused < 10


@pytest.mark.skipif(os.name == "nt", reason="Windows reads the whole file at once")
@pytest.mark.parametrize("overwrite", [lambda content: b"", lambda content: content[::-1]])
def test_a_file_that_is_overwritten_while_open_gives_an_error(large, overwrite):
    path, texts = large
    model = naively.load(path)
    path.write_bytes(overwrite(path.read_bytes()))
    with pytest.raises(NaivelyError, match="overwritten while open"):
        model.predict(texts)
    with pytest.raises(NaivelyError, match="overwritten while open"):
        model.partial_fit(texts[:1], ["c"])
    assert model.classes_.tolist() == ["a", "b"]


def test_where_an_open_file_cannot_be_replaced_it_is_not_held(large, monkeypatch):
    monkeypatch.setattr(storage, "_CAN_HOLD_FILES", False)
    path, texts = large
    model = naively.load(path)
    path.write_bytes(b"")
    assert model.predict(texts).tolist() == ["a", "b"] * 500


def test_a_file_that_is_cut_or_lengthened_is_refused_on_opening(large):
    content = large[0].read_bytes()
    for changed in (content[:-1], content[:-PAGE], content + b"\0"):
        large[0].write_bytes(changed)
        for load in (lambda: storage.load(large[0]), lambda c=changed: storage.from_bytes(c)):
            with pytest.raises(NaivelyError, match="is damaged"):
                load()


def test_a_changed_index_under_right_checksums_does_not_crash():
    corpus = [(" ".join(WORDS[n:]), n % 3, (1, 0.5, 300)[n % 3]) for n in range(6)]
    index, dice, refused = counted(corpus).index(), random.Random(0), 0
    for at in [*range(900), *dice.sample(range(len(index)), 300)]:
        changed = index.copy()
        changed[at] = dice.choice([0, 1, 127, 128, 255])
        try:
            tally = opened(changed)
            observed(tally)
            tally.add(counted(corpus))
            with contextlib.suppress(ValueError):
                tally.subtract(counted(corpus[:2]))
            observed(tally)
        except ValueError:
            refused += 1
    assert 200 < refused < 1200
