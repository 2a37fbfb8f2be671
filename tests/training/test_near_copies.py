import numpy as np
import pytest
from hypothesis import given, strategies as st

from naively.io.batch import concatenate
from naively.io.memory import from_memory
from naively.schema import Rows, infer_schema
from naively.training.near_copies import near_copies, too_common
from tests.training.phrases import CHANGES, SIGNATURE, changed, phrases, with_noise

ROWS = phrases(200)


def groups_of(rows, columns=None):
    """The groups that are taken for copies."""
    batch = concatenate(list(from_memory(rows).batches()))
    labels = np.unique([row["y"] for row in rows], return_inverse=True)[1]
    read = Rows(infer_schema(batch, label="y", columns=columns), batch)
    found = near_copies(read, labels, np.ones(len(rows), np.int64), 1)
    return found[0] if found and found[1] == "copies" else np.arange(len(rows))


def paired(groups):
    """The share of the second half that is grouped with its original in the first."""
    return np.mean(groups[len(groups) // 2 :] == np.arange(len(groups) // 2))


def table(count, dice):
    cells = dice.integers(30, size=(count, 6)).tolist()
    return [{"y": int(dice.integers(2))} | dict(zip("abcdef", row, strict=True)) for row in cells]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_text_is_grouped_with_its_original(change):
    assert paired(groups_of(ROWS + changed(ROWS, change))) > 0.97


def test_texts_are_compared_whatever_the_other_columns_hold():
    assert paired(groups_of(with_noise(ROWS * 2))) == 1


def test_the_words_of_several_text_columns_are_pooled():
    rows = [row | {"subject": row["text"][:20]} for row in ROWS]
    assert paired(groups_of(rows + changed(rows, "signature"))) > 0.97


def test_counts_are_compared_as_words_are():
    counts = np.random.default_rng(0).poisson(0.05, (60, 300))
    rows = [
        {"y": n % 2} | {f"w{at}": v for at, v in enumerate(row)} for n, row in enumerate(counts)
    ]
    assert paired(groups_of(rows + [row | {"w0": 3} for row in rows], "counts")) > 0.95


@pytest.mark.parametrize("signatures", [0, 1, 25])
def test_a_shared_signature_does_not_make_near_copies(signatures):
    endings = [
        " ".join(f"s{n}y{word}" for word in range(60)) + SIGNATURE for n in range(signatures)
    ]
    endings = endings or [""]
    rows = [r | {"text": f"{r['text']} {endings[n % len(endings)]}"} for n, r in enumerate(ROWS)]
    assert (groups_of(rows) == np.arange(len(rows))).all()


@pytest.mark.parametrize("columns", [1, 2])
def test_table_rows_that_differ_only_in_noise_columns_are_grouped(columns):
    dice = np.random.default_rng(0)
    rows = [
        row | {f"n{at}": dice.random() for at in range(columns)} for row in table(100, dice) * 2
    ]
    assert paired(groups_of(rows)) == 1


def test_table_rows_that_are_equal_by_chance_are_not():
    dice = np.random.default_rng(0)
    coarse = [{name: value % 3 for name, value in row.items()} for row in table(1000, dice)]
    rows = with_noise([row | {"y": row["a"]} for row in coarse])
    assert (groups_of(rows) == np.arange(len(rows))).all()


def names(count, dice, choices=10**9):
    numbers = dice.integers(choices, size=count).tolist()
    return [{"text": f"name{number}x", "y": number % 2} for number in numbers]


@pytest.mark.parametrize("change", ["reply", "id"])
def test_short_texts_are_grouped_if_chance_would_not_give_so_many_pairs(change):
    rows = names(200, np.random.default_rng(0))
    assert paired(groups_of(rows + changed(rows, change), {"text": "text"})) > 0.95


@pytest.mark.parametrize("choices", [100, 200, 400, 2000])
def test_short_texts_that_recur_by_chance_are_not(choices):
    rows = changed(names(400, np.random.default_rng(0), choices), "id")
    assert (groups_of(rows, {"text": "text"}) == np.arange(len(rows))).all()


def test_table_rows_that_each_differ_in_some_cell_are_grouped():
    dice = np.random.default_rng(0)
    rows = table(200, dice)
    assert paired(groups_of(rows + [row | {dice.choice([*"abcdef"]): None} for row in rows])) > 0.9


def test_coarse_rows_with_a_jittered_number_are_grouped():
    dice = np.random.default_rng(0)
    cells = dice.integers(3, size=(300, 6)).tolist()
    rows = [dict(zip("abcdef", row, strict=True)) | {"y": int(dice.integers(2))} for row in cells]
    groups = groups_of(with_noise(rows * 4)).reshape(4, -1)
    assert (groups == groups[0]).all()


def test_a_table_of_every_combination_has_no_near_copies():
    rows = [dict(zip("abcdef", row, strict=True)) for row in np.ndindex((3,) * 6)]
    rows = [row | {"y": int(row["a"] > row["b"])} for row in rows]
    assert (groups_of(rows) == np.arange(len(rows))).all()


def test_equal_classes_that_each_have_a_keyword_are_no_copies():
    rows = [{"text": f"topic{n}x word{k}x", "y": n} for n in range(60) for k in range(5)]
    assert (groups_of(rows, {"text": "text"}) == np.arange(len(rows))).all()


def test_small_classes_whose_rows_share_keywords_by_chance_are_no_copies():
    keywords = np.random.default_rng(0).integers(5, size=(200, 5))
    rows = [
        {"text": f"topic{n}k{keyword}x word{n}r{row}x", "y": n}
        for (n, row), keyword in np.ndenumerate(keywords)
    ]
    assert (groups_of(rows, {"text": "text"}) == np.arange(len(rows))).all()


@given(st.integers(0, 99), st.integers(20, 5000), st.integers(50, 20_000), st.floats(0, 1.5))
def test_independent_draws_are_never_too_common(seed, choices, rows, skew):
    chances = np.arange(1, choices + 1) ** -skew
    sizes = np.random.default_rng(seed).multinomial(rows, chances / chances.sum())
    assert not too_common(sizes[sizes > 0]).any()


@pytest.mark.parametrize("sizes", [[2], [6], [1, 1, 2], [1, 5], [1, 2, 3, 4], [3, 4, 5]])
def test_copying_makes_some_size_too_common(sizes):
    assert too_common(np.tile(sizes, 200)).any()


@pytest.mark.parametrize("sizes", [[3], [4], [1, 2, 3], [2, 3, 4, 5], [1, 3, 6]])
def test_a_random_split_of_whole_groups_does_not(sizes):
    kept = np.random.default_rng(0).binomial(np.resize(sizes, 2000), 0.75)
    assert not too_common(kept[kept > 0]).any()


@pytest.mark.parametrize("words", [30, 300])
def test_a_text_is_grouped_with_a_longer_one_that_quotes_it(words):
    dice = np.random.default_rng(1)
    above = [" ".join(f"w{n}x" for n in dice.zipf(1.2, words) % 30_000) for _ in ROWS]
    quoting = [r | {"text": f"{text} > {r['text']}"} for text, r in zip(above, ROWS, strict=True)]
    assert paired(groups_of(ROWS + quoting)) > 0.9


def measurements(points, labels, vector=False):
    cells = ({"v": p} if vector else dict(enumerate(p)) for p in points.tolist())
    return [row | {"y": label} for row, label in zip(cells, labels.tolist(), strict=True)]


@pytest.mark.parametrize(
    ("width", "noise", "vector", "found"),
    [(5, 0.001, False, 0.98), (64, 0.2, True, 0.98), (6, 0.12, False, 0.9)],
)
def test_noisy_repeats_of_a_point_form_its_group(width, noise, vector, found):
    dice = np.random.RandomState(0)
    points = np.tile(dice.randn(400, width), (4, 1)) + noise * dice.randn(1600, width)
    groups = groups_of(measurements(points, np.tile(dice.randint(2, size=400), 4), vector))
    assert np.mean(groups == np.arange(1600) % 400) > found


@pytest.mark.parametrize("size", [40, 300, 2000])
@pytest.mark.parametrize("rank", [1, 2, 6])
def test_points_that_are_close_by_chance_are_no_copies(size, rank):
    for seed in range(3):
        dice = np.random.RandomState(seed)
        points = dice.randn(size, rank) @ dice.randn(rank, 6)
        assert (groups_of(measurements(points, np.arange(size) % 2)) == np.arange(size)).all()


def test_tight_classes_are_no_copies():
    dice, labels = np.random.RandomState(0), np.arange(150) % 30
    points = dice.randn(30, 8)[labels] + 0.01 * dice.randn(150, 8)
    assert (groups_of(measurements(points, labels)) == np.arange(150)).all()
