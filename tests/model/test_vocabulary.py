import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from naively.model.tokenizer import Tokenizer
from naively.model.vocabulary import TermTally
from tests.kernel.strategies import class_counts, each_row, expand, ids, labelled, texts, tokenizers
from tests.model import twin
from tests.threads import on_threads

WORDS = Tokenizer()


def counted(documents, labels=None, classes=2, tokenizer=WORDS, presence=False):
    tally = TermTally(classes)
    labels = ids([0] * len(documents) if labels is None else labels)
    tally.count_texts(tokenizer, documents, labels, None, presence=presence)
    return tally


def cells(tally):
    terms, table = tally.terms(), tally.dense()
    return {(terms[term], label): table[term, label] for term, label in np.argwhere(table)}


@pytest.fixture(scope="module")
def corpus():
    """Made-up documents, enough for several rounds of work, whose vocabulary keeps growing."""
    numbers = np.random.default_rng(0).zipf(1.3, (8000, 70)).tolist()
    return [" ".join(f"word{number}" for number in row) for row in numbers]


@given(st.data(), class_counts, tokenizers, st.booleans())
def test_counts_are_those_of_the_twin(data, classes, tokenizer, presence):
    tally, expected = TermTally(classes), Counter()
    for _ in range(2):
        documents, labels, weights = data.draw(labelled(texts | st.none(), classes, max_size=5))
        tally.count_texts(tokenizer, documents, labels, weights, presence=presence)
        for text, label, weight in each_row(documents, labels, weights):
            for term, times in twin.bag(tokenizer, text, presence).items():
                expected[term, label] += times * weight
    assert cells(tally) == +expected

    groups = tally.groups()
    assert groups.tolist() == [twin.group(term) for term in tally.terms()]
    assert np.array_equal(tally.sizes(), np.bincount(groups, minlength=1))
    for group, totals in enumerate(tally.totals()):
        assert np.array_equal(totals, tally.dense()[groups == group].sum(axis=0))


@given(st.lists(texts, max_size=4), st.lists(texts, max_size=4), tokenizers, st.booleans())
def test_encode_and_sum_see_the_known_terms(learned, new, tokenizer, presence):
    tally = counted(learned, tokenizer=tokenizer)
    documents, terms = new + learned, tally.terms()
    bags = [twin.bag(tokenizer, text, presence) for text in documents]
    expected = np.array([[bag[term] for term in terms] for bag in bags]).reshape(
        len(bags), len(terms)
    )
    tokens = [len(twin.tokens(tokenizer, text)) for text in documents]

    matrix, lengths = tally.encode(tokenizer, documents, presence=presence)
    assert np.array_equal(expand(matrix), expected)
    assert len(matrix.values) == np.count_nonzero(expected)
    assert lengths.tolist() == tokens

    table = np.arange(len(terms) * 3.0).reshape(-1, 3)
    sums, known, lengths = tally.sum(tokenizer, documents, table, presence=presence)
    assert np.array_equal(sums, expected @ table)
    assert np.array_equal(known, expected.sum(axis=1))
    assert lengths.tolist() == tokens


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@given(st.lists(st.text() | st.none(), max_size=20), st.integers(0, 12))
def test_a_slice_of_an_arrow_array_reads_like_a_list(kind, documents, start):
    assert counted(pa.array(documents, kind)[start:]) == counted(documents[start:])


@pytest.mark.parametrize(("presence", "classes"), [(False, 2), (True, 20)])
def test_threads_change_nothing(corpus, presence, classes):
    labels = np.arange(len(corpus)) % classes
    three = counted(corpus, labels, classes, WORDS, presence)
    with on_threads(1):
        one = counted(corpus, labels, classes, WORDS, presence)
    assert one.terms() == three.terms()
    assert cells(three) == Counter(
        (word, label)
        for text, label in zip(corpus, labels.tolist(), strict=True)
        for word in (set(text.split()) if presence else text.split())
    )
    table = np.random.default_rng(0).normal(size=(len(one), 2))
    sums = one.sum(WORDS, corpus, table, presence=presence)[0]
    with on_threads(1):
        assert np.array_equal(one.sum(WORDS, corpus, table, presence=presence)[0], sums)
    matrix, _ = one.encode(WORDS, corpus, presence=presence)
    assert np.array_equal(np.bincount(matrix.indices, matrix.values), one.key_totals())


def test_python_threads_can_read_while_others_count(corpus):
    tally = counted(corpus[:200])
    expected = tally.encode(WORDS, corpus[:200], presence=False)[0].indices

    def learn_then_read(start):
        batch = corpus[start : start + 200]
        tally.count_texts(WORDS, batch, ids([0] * 200), None, presence=False)
        return tally.encode(WORDS, corpus[:200], presence=False)[0].indices

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(learn_then_read, range(200, 4000, 200)))
    assert all(np.array_equal(result, expected) for result in results)
    assert tally == counted(corpus[:4000])


def test_a_value_is_one_term_as_written():
    tally = TermTally(2)
    values = ["New York", "unused", "Zürich", "a\0", "a"]
    tally.count_values(values, ids([0, 2, -1, 0, 3]), ids([0, 1, 1, 1, 0]), None)
    assert cells(tally) == {("New York", 0): 1, ("New York", 1): 1, ("Zürich", 1): 1, ("a\0", 0): 1}
    assert tally.find(["Zürich", "new york", "unused", "a"]).tolist() == [2, -1, -1, -1]
    assert tally.sizes().sum() == 3


def test_a_forgotten_term_is_unknown_until_it_returns():
    tally = counted(["red", "green"])
    tally.subtract(counted(["green"]))
    assert tally.find(["red", "green"]).tolist() == [0, -1]
    assert tally.sizes().tolist() == [1]
    assert tally.arrays()["text"].tobytes() == b"red"
    sums, known, lengths = tally.sum(WORDS, ["green red"], np.eye(2), presence=False)
    assert (sums.tolist(), known.tolist(), lengths.tolist()) == ([[1, 0]], [1], [2])
    tally.add(counted(["green"]))
    assert tally.find(["green"]).tolist() == [1]


def test_a_shortfall_names_the_term_and_class():
    tally = counted(["red red", "blue"], [0, 1])
    assert tally.shortfall(counted(["red blue"])) == ("blue", 0)
    assert tally.shortfall(counted(["pink"], [1])) == ("pink", 1)


def test_saved_terms_are_sorted_but_a_pickle_keeps_the_ids():
    long = "x" * 20
    tally = counted([f"é {long}b b {long}a a"])
    assert TermTally.from_arrays(tally.arrays(), 2).terms() == sorted(tally.terms())
    assert pickle.loads(pickle.dumps(tally)).terms() == tally.terms()


def test_prune_keeps_the_most_frequent_and_breaks_ties_by_text():
    tally = counted(["d z z c b z y y"])
    assert not tally.prune(5)
    assert tally.prune(3)
    assert cells(tally) == {("z", 0): 3, ("y", 0): 2, ("b", 0): 1}
    assert (len(tally), tally.totals().tolist()) == (3, [[6, 0]])


def test_select_numbers_the_terms_as_asked():
    chosen = counted(["a b b c"]).select(ids([2, 1]))
    assert (chosen.terms(), chosen.key_totals().tolist()) == (["c", "b"], [1, 2])


def test_ids_follow_arrival_as_the_table_grows():
    numbers = np.random.default_rng(0).integers(100_000, size=150_000)
    numbers[1::50] = numbers[::50]
    values, tally = [f"{n:0{n % 40}}" for n in numbers.tolist()], TermTally(1)
    codes = np.arange(len(values), dtype=np.int32)
    tally.count_values(values, codes, np.zeros_like(codes), None)
    expected = Counter(values)
    assert tally.terms() == list(expected)
    assert tally.key_totals(tally.find([*expected, "x"])).tolist() == [*expected.values(), 0]
