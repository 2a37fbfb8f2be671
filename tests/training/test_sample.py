from functools import reduce
from unittest.mock import patch

from hypothesis import given, strategies as st

from naively.io.memory import from_memory
from naively.schema import infer_schema
from naively.training import sample as sampler
from naively.training.data import sampler_of

ROW = st.fixed_dictionaries(
    {"text": st.integers(0, 40).map("word {}".format), "y": st.sampled_from("abc")}
)
SHARDS = st.lists(st.lists(st.lists(ROW, min_size=1), max_size=4), min_size=1).filter(any)


def batch_of(rows):
    return next(from_memory(rows).batches())


def listed(sample):
    columns = sample.rows.texts("text"), sample.labels.tolist(), sample.weights.tolist()
    return list(zip(*columns, strict=True)), sample.classes.labels, sample.total


@given(SHARDS, st.integers(1, 30))
def test_batches_and_shards_do_not_change_the_sample(shards, most):
    whole = batch_of([row for shard in shards for rows in shard for row in rows][::-1])
    schema = infer_schema(whole, label="y", columns={"text": "text"})
    with patch.object(sampler, "_MAX_ROWS", most):
        parts = [sampler_of(schema, map(batch_of, shard)) for shard in shards]
        merged, at_once = reduce(sampler.Sampler.merge, parts), sampler_of(schema, [whole])
        assert listed(merged.sample()) == listed(at_once.sample())
