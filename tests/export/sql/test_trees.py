"""Trees give the same answers in a database."""

import numpy as np
import pytest

from naively import NaiveBayes
from tests.export.sql.test_sql import DOUBLE, agree
from tests.training.test_trees import forests, rings


@pytest.mark.parametrize("weighted", [False, True])
def test_empty_unseen_and_far_cells(database, weighted):
    rows = rings(1500)
    rows.loc[::20, "x"] = None
    weights = np.linspace(0.5, 1.5, len(rows)) if weighted else None
    model = NaiveBayes(tie=1).fit(rows, rows.pop("class"), sample_weight=weights)
    edge = forests(model)[0].slottings[0].edges[100]
    odd = [[None] * 3, [None, 0.5, "shop 1"], [0.5, None, "new"], [edge, edge, None]]
    asked = [*rings(40, seed=1).iloc[:, :3].to_numpy().tolist(), *odd, [1e300, -1e300, "shop 2"]]
    agree(database, model, {"x": DOUBLE, "y": DOUBLE, "shop": "TEXT"}, asked)


def test_a_listed_value_without_rows_is_unknown(database):
    rows = rings(1500)
    model = NaiveBayes().fit(rows, labels := rows.pop("class"))
    assert "shop" in forests(model)[0].columns
    gone = rows["shop"] == "shop 1"
    model.forget(rows[gone], labels[gone])
    asked = [*rows[:40].to_numpy().tolist(), [None, None, "shop 1"]]
    agree(database, model, {"x": DOUBLE, "y": DOUBLE, "shop": "TEXT"}, asked)
