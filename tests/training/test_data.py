import pytest

from naively.base.options import Options
from naively.io.batch import Batch, Batches
from naively.training import data
from naively.training.pipeline import Task, train


@pytest.mark.parametrize(("head_bytes", "reads"), [(1000, 1), (1, 2)])
def test_a_tuned_fit_reads_a_small_source_once(monkeypatch, head_bytes, reads):
    def batches():
        started.append(True)
        return (Batch({"text": [f"{y} one", f"{y} two"], "y": [y, y]}, 2) for y in "abc")

    monkeypatch.setattr(data, "HEAD_BYTES", head_bytes)
    started, task = [], Task("y", None, Options(columns={"text": "text"}), 1)
    model = train(data.Local(Batches(batches)), task)
    assert len(started) == reads
    assert (
        model.tally
        == data.Counting(model.schema, model.tally.plan).of(data.Local(Batches(batches))).tally
    )
