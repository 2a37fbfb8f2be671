import numpy as np
import pytest
from hypothesis import given, strategies as st

import naively
from naively import NaiveBayes, NaivelyError
from naively.answer.decisions import cost_matrix
from naively.model.tally import Classes
from tests.tickets import KINDS, TEAMS, tickets

MAIL = Classes(["ham", "spam"])


@pytest.fixture(scope="module")
def desk():
    return naively.train(tickets(100), "team", columns=KINDS, plain=True)


@given(st.lists(st.integers(-5, 20), min_size=9, max_size=9))
def test_the_answer_has_the_least_expected_cost(desk, cells):
    rows, matrix = tickets(20, seed=1), np.reshape(cells, (3, 3))
    costs = {(TEAMS[a], TEAMS[p]): cost for (a, p), cost in np.ndenumerate(matrix)}
    decisions, expected = desk.decide(rows, costs=costs), desk.predict_proba(rows) @ matrix
    chosen = [TEAMS.index(team) for team in decisions.predictions]
    assert expected[np.arange(20), chosen] == pytest.approx(expected.min(axis=1))
    assert decisions.table["expected_cost"].to_pylist() == pytest.approx(expected.min(axis=1))


def test_a_tie_in_cost_goes_to_the_most_probable_class():
    model = NaiveBayes(plain=True).fit(["red red", "blue"], ["a", "b"])
    assert model.decide(["red", "blue"], costs={"a": {"b": 0}, "b": {"a": 0}}).predictions == [
        "a",
        "b",
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        "actual,predicted,cost\nham,spam,2.5\n",
        "Cost; Predicted; Actual\r\n2,5; spam; ham\r\n",
        "actual,ham,spam\nham,0,2.5\nspam,1,0\n",
        ",ham,spam\nham,0,2.5\nspam,1,0\n",
        "\ufeff;spam;ham\r\nspam;0;1\r\nham;2,5;0\r\n",
        ",ham,spam,\nham,0,2.5,\nspam,1,0,\n",
    ],
)
def test_every_layout_of_a_file_gives_the_same_costs(tmp_path, content):
    (tmp_path / "costs.csv").write_bytes(content.encode())
    assert cost_matrix(tmp_path / "costs.csv", MAIL).tolist() == [[0, 2.5], [1, 0]]


def test_classes_match_by_canonical_text(tmp_path):
    (tmp_path / "costs.csv").write_text(",0,1\n0,0,1.234\n1.0,3,0\n")
    assert cost_matrix(tmp_path / "costs.csv", Classes([0, 1])).tolist() == [[0, 1.234], [3, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("actual,predicted,cost\nham,spma,2\n", "row 1 names 'spma'.*Did you mean 'spam'"),
        ("actual,predicted,cost\nham,spam,high\n", "row 1: .* 'spam' for 'ham' is 'high'"),
        ('actual,predicted,cost\nham,spam,"1,000"\n', "without a thousands separator"),
        ("actual,predicted,cost\nham,spam,2\nham,spam,3\n", "row 2: .* is given twice"),
        ("actual,predicted,cost\n", "holds no cost"),
        ("actual,ham,spam\nham,0,\nspam,1,0\n", "row 1: .* is empty"),
        ("actual,ham,junk\nham,0,1\n", "header of .* names 'junk'"),
        ("ham,spam\n0,2\n1,0\n", "actual classes in its first column"),
        ("actual,predicted,cost\nham,spam,2,3\n", "this row has 4.*Save the costs as a plain"),
        ("from,to,price\nham,spam,2\n", "columns actual, predicted and cost"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(tmp_path, content, message):
    (tmp_path / "costs.csv").write_text(content)
    with pytest.raises(NaivelyError, match=message):
        cost_matrix(tmp_path / "costs.csv", MAIL)


@pytest.mark.parametrize(
    "costs", [[[0, 1], [1, 0]], {"ham": 3}, {("ham", "spam"): np.inf}, {("ham", "spam"): None}]
)
def test_a_faulty_mapping_is_refused(costs):
    with pytest.raises(NaivelyError, match="Give"):
        cost_matrix(costs, MAIL)
