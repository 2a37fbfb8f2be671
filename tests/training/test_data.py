import pytest

from naively import NaivelyError
from naively.base.options import Options
from naively.io.batch import Batch, Source
from naively.training import data
from naively.training.data import Task
from naively.training.pipeline import train


@pytest.mark.parametrize(("head_bytes", "reads"), [(1000, 1), (1, 2)])
def test_a_tuned_fit_reads_a_small_source_once(monkeypatch, head_bytes, reads):
    def batches():
        started.append(True)
        return (Batch({"text": [f"{y} one", f"{y} two"], "y": [y, y]}, 2) for y in "abc")

    monkeypatch.setattr(data, "HEAD_BYTES", head_bytes)
    started, task = [], Task("y", None, Options(columns={"text": "text"}))
    model = train(data.Local(Source(batches)), task)
    assert len(started) == reads
    assert (
        model.tally
        == data.Counting(model.schema, model.tally.plan).of(data.Local(Source(batches))).tally
    )


def test_rows_that_change_between_the_passes_are_refused(monkeypatch):
    def batches():
        labels.append("a")
        yield Batch(
            {"text": [f"word {n}" for n in range(len(labels))], "y": [*labels]}, len(labels)
        )

    monkeypatch.setattr(data, "HEAD_BYTES", 1)
    labels, task = ["a", "b"], Task("y", None, Options(columns={"text": "text"}))
    with pytest.raises(NaivelyError, match="changed while it was being read"):
        train(data.Local(Source(batches)), task)
