"""`encoder=`, with a tiny encoder that needs no network, and once with a real one."""

import json
import pickle
import shutil
import sys

import numpy as np
import onnx
import pytest
from huggingface_hub import constants

import naively
from naively import NaiveBayes, NaivelyError
from naively.model import encoder
from tests.model.tiny_encoder import WORDS, build, messages, word_vectors

SEEN, UNSEEN = slice(5), slice(5, None)
pytestmark = pytest.mark.filterwarnings("ignore:.*unlike its training data")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "_LOADED", {})
    monkeypatch.delenv(encoder.ELSEWHERE, raising=False)
    return build(tmp_path / "encoder")


@pytest.fixture
def no_downloads(tmp_path, monkeypatch):
    """An empty Hugging Face cache, and a client that refuses to connect."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


@pytest.fixture
def saved(folder, tmp_path):
    NaiveBayes(encoder=folder).fit(*messages(15, 0)).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("size", [3, 6, 30])
def test_it_knows_words_that_no_training_row_had(folder, size):
    texts, labels = messages(60, 1, UNSEEN)
    assert NaiveBayes(char_ngrams=0).fit(*messages(size, 0, SEEN)).score(texts, labels) < 0.5
    assert NaiveBayes(encoder=folder).fit(*messages(size, 0, SEEN)).score(texts, labels) == 1


def test_it_is_explained_beside_the_words(folder):
    model = NaiveBayes(encoder=folder, char_ngrams=0).fit(*messages(30, 0, SEEN))
    explanation = model.explain("package van")
    assert explanation.reasons[0].value == "(meaning)"
    assert "(meaning)" in model.decide(["box van"], explain=1).table["reason_1"][0].as_py()
    assert model.predict_one("  ").note == "no known evidence"


def test_each_text_is_embedded_once_in_an_evaluation(folder, monkeypatch):
    texts, labels = messages(45, 0)
    embedded, run_all = [], encoder.Encoder._run_all

    def spy(self, texts):
        embedded.extend(texts)
        return run_all(self, texts)

    monkeypatch.setattr(encoder.Encoder, "_run_all", spy)
    naively.evaluate({"text": texts, "label": labels}, "label", encoder=folder, folds=3)
    assert sorted(embedded) == sorted(set(texts))


@pytest.mark.parametrize("mixes_rows", [False, True])
def test_a_vector_does_not_depend_on_its_batch(tmp_path, mixes_rows):
    named = encoder.named(str(build(tmp_path, mixes_rows=mixes_rows)))
    texts = [*messages(20, 0)[0], "rain", "box " * 1000]
    alone = encoder.Encoder(*named)
    expected = [alone.embed([text])[0] for text in texts]
    np.testing.assert_array_equal(encoder.Encoder(*named).embed(texts), expected)


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(encoder, "_CACHE_BYTES", 2000)
    loaded, texts = encoder.load(*encoder.named(str(folder))), messages(50, 0)[0]
    np.testing.assert_array_equal(loaded.embed(texts), loaded.embed(texts))
    assert 0 < len(loaded._cache) < 10


def test_it_learns_forgets_merges_and_pickles(folder):
    one, other = messages(30, 0), messages(30, 1)
    model = NaiveBayes(encoder=folder).fit(*one)
    before = model.predict_proba(other[0])
    merged = naively.merge([model, NaiveBayes(like=model).fit(*other)])
    assert model.partial_fit(*other)._model.tally == merged._model.tally
    model = pickle.loads(pickle.dumps(model.forget(*other)))
    np.testing.assert_allclose(model.predict_proba(other[0]), before, atol=1e-12)


def test_it_learns_row_by_row_before_any_tuning(folder):
    model = NaiveBayes(encoder=folder)
    for text, label in zip(*messages(9, 0, SEEN), strict=True):
        model.partial_fit([text], [label])
    assert model.score(*messages(30, 1, UNSEEN)) == 1


def test_a_moved_encoder_is_named_and_the_advice_works(saved, folder, monkeypatch):
    moved = shutil.move(folder, folder.with_name("moved"))
    assert "with the encoder" in repr(naively.load(saved).show())
    with pytest.raises(NaivelyError, match=r"encoder.* is not on this machine.*NAIVELY_ENCODER"):
        naively.load(saved).predict(["bill"])
    monkeypatch.setenv("NAIVELY_ENCODER", str(moved))
    assert naively.load(saved).predict(["bill"]) == ["money"]


def test_a_changed_encoder_is_refused(saved, folder):
    build(folder, seed=1)
    with pytest.raises(NaivelyError, match="has changed since the model was trained"):
        naively.load(saved).predict(["bill"])
    other = NaiveBayes(encoder=folder).fit(*messages(15, 0))
    with pytest.raises(NaivelyError, match="cannot be merged"):
        naively.merge([naively.load(saved), other])


def test_a_model_file_starts_no_download(folder, no_downloads, monkeypatch):
    repository = no_downloads / "models--someone--tiny"
    build(repository / "snapshots" / "abc123")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc123")
    with pytest.warns(naively.NaivelyWarning, match="settings of 'someone/tiny' cannot be down"):
        content = pickle.dumps(NaiveBayes(encoder="someone/tiny").fit(*messages(15, 0)))
    assert pickle.loads(content).predict(["bill"]) == ["money"]
    shutil.rmtree(repository)
    monkeypatch.delattr(encoder, "_downloaded")
    with pytest.raises(NaivelyError, match=r"hf download someone/tiny .* --revision abc123"):
        pickle.loads(content).predict(["bill"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "someone/absent"}, "cannot be downloaded"),
        ({"encoder": "./no/such/folder"}, "no folder, nor a Hugging Face name"),
        ({"encoder": 3}, "Give a Hugging Face name or a folder"),
        ({"plain": True}, "textbook"),
        ({"columns": "category"}, "applies to text columns"),
    ],
)
def test_an_encoder_that_cannot_apply_is_refused(folder, no_downloads, options, message):
    with pytest.raises(NaivelyError, match=message):
        NaiveBayes(**{"encoder": folder} | options).fit(*messages(15, 0))


@pytest.mark.parametrize("name", ["tokenizer.json", "onnx/model.onnx"])
def test_a_damaged_or_missing_file_is_refused(folder, name):
    (folder / name).write_text("nonsense")
    with pytest.raises(NaivelyError, match="cannot be run"):
        NaiveBayes(encoder=folder).fit(*messages(15, 0))
    (folder / name).unlink()
    with pytest.raises(NaivelyError, match="holds no encoder"):
        NaiveBayes(encoder=folder).fit(*messages(15, 0))


def declare(folder, settings):
    for name, content in settings.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def rewrite_network(folder, nodes, inputs, output="out"):
    """Replace the network with these nodes, which read `table` and these inputs of these ranks."""
    network = onnx.load(path := folder / "onnx" / "model.onnx")
    graph, described = network.graph, onnx.helper.make_tensor_value_info
    del graph.node[:], graph.input[:], graph.output[:]
    graph.node.extend(onnx.helper.make_node(op, given, [out], **kw) for op, given, out, kw in nodes)
    graph.input.extend(described(n, onnx.TensorProto.INT64, [None] * r) for n, r in inputs.items())
    graph.output.append(described(output, onnx.TensorProto.FLOAT, None))
    onnx.save(network, path)


def assert_embeds(folder, text, expected):
    (found,) = encoder.load(*encoder.named(str(folder))).embed([text])
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-6)


def modules(*names):
    kinds = enumerate(["Transformer", *names])
    listed = [{"path": f"{n}_{k}", "type": f"sentence_transformers.models.{k}"} for n, k in kinds]
    return {"modules.json": listed}


BILL, BOX, SUN = word_vectors()[[*map(WORDS.index, ["bill", "box", "sun"])]]
POOLING, INPUTS = "1_Pooling/config.json", "sentence_bert_config.json"
MODEL = "config_sentence_transformers.json"
PROMPT = {MODEL: {"prompts": {"q": "sun "}, "default_prompt_name": "q"}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, BILL + BOX),
        ({POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}, BILL),
        ({POOLING: {"pooling_mode_mean_sqrt_len_tokens": True}}, BILL + BOX),
        ({POOLING: {"pooling_mode_weightedmean_tokens": True}}, BILL + 2 * BOX),
        ({POOLING: {"pooling_mode": ["max"]}}, np.maximum(BILL, BOX)),
        (
            modules("Normalize", "Pooling")
            | {"2_Pooling/config.json": {"pooling_mode": "lasttoken"}},
            BOX,
        ),
        (PROMPT, SUN + BILL + BOX),
        ({MODEL: {"prompts": {"q": "sun "}, "default_prompt_name": None}}, BILL + BOX),
        ({MODEL: {"truncate_dim": 3}}, (BILL + BOX)[:3]),
    ],
)
def test_it_is_read_as_its_folder_declares(folder, settings, expected):
    declare(folder, settings)
    assert_embeds(folder, "bill box", expected)


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({}, 128),
        ({INPUTS: {"max_seq_length": 600}, "tokenizer_config.json": {"model_max_length": 9}}, 600),
        (modules() | {"tokenizer_config.json": {"model_max_length": 384}}, 384),
        ({"tokenizer_config.json": {"model_max_length": 10**30}}, 256),
        ({"config.json": {"model_type": "mpnet", "max_position_embeddings": 66}}, 64),
    ],
)
def test_it_reads_as_many_tokens_as_the_model_declares(folder, settings, tokens):
    cut = {"direction": "Right", "max_length": 128, "strategy": "LongestFirst", "stride": 0}
    tokenizer = json.loads((folder / "tokenizer.json").read_text()) | {"truncation": cut}
    declare(folder, settings | {"tokenizer.json": tokenizer})
    assert_embeds(folder, "bill " * 60 + "box " * 999, 60 * BILL + (tokens - 60) * BOX)


def test_it_lowers_the_case_if_that_is_declared(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text()) | {"normalizer": None}
    declare(folder, {"tokenizer.json": tokenizer, INPUTS: {"do_lower_case": True}})
    assert_embeds(folder, "BILL", BILL)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (modules("Pooling", "Dense"), "a Dense module"),
        ({POOLING: {"pooling_mode": ["cls", "mean"]}}, "pools by cls and mean"),
        (PROMPT | {POOLING: {"include_prompt": False}}, "without the prompt"),
        ({INPUTS: {"max_seq_length": -4}}, "settings cannot be followed"),
        ({"modules.json": ["Pooling"]}, "settings cannot be followed"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused_by_name(folder, settings, message):
    declare(folder, settings)
    with pytest.raises(NaivelyError, match=message):
        NaiveBayes(encoder=folder).fit(*messages(15, 0))


def test_a_network_may_include_its_own_later_modules(folder):
    nodes = [("Gather", ["table", "input_ids"], "rows", {})]
    nodes.append(("ReduceMin", ["rows"], "sentence_embedding", {"axes": [1], "keepdims": 0}))
    rewrite_network(folder, nodes, {"input_ids": 2}, "sentence_embedding")
    declare(folder, modules("Pooling", "Dense") | {POOLING: {"pooling_mode": "cls"}})
    assert_embeds(folder, "bill box", np.minimum(BILL, BOX))


def test_a_saved_model_keeps_its_vectors_when_the_settings_change(saved, folder):
    before = naively.load(saved).predict_proba(["bill box box"])
    declare(folder, {POOLING: {"pooling_mode": "cls"}})
    assert NaiveBayes(encoder=folder).fit(*messages(15, 0)).predict(["bill box box"]) == ["money"]
    np.testing.assert_array_equal(naively.load(saved).predict_proba(["bill box box"]), before)


def test_a_bag_of_tokens_runs_without_its_unknown_ones(folder):
    nodes = [("Gather", ["table", "input_ids"], "rows", {})]
    nodes.append(("ReduceMean", ["rows"], "out", {"axes": [0]}))
    rewrite_network(folder, nodes, {"input_ids": 1, "offsets": 1})
    assert_embeds(folder, "bill unheard box", BILL + BOX)


@pytest.mark.parametrize(("model_type", "first"), [("llama", 0), ("roberta", 2)])
def test_a_network_is_given_its_positions(folder, model_type, first):
    nodes = [("Gather", ["table", "position_ids"], "out", {})]
    rewrite_network(folder, nodes, {"input_ids": 2, "position_ids": 2})
    declare(folder, {"config.json": {"model_type": model_type}})
    assert_embeds(folder, "a b c", word_vectors()[first : first + 3].sum(axis=0))


def test_weights_outside_the_hash_are_refused(folder, monkeypatch):
    monkeypatch.chdir(folder / "onnx")
    network = onnx.load("model.onnx")
    onnx.save(network, "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    with pytest.raises(NaivelyError, match="weights are in another file"):
        NaiveBayes(encoder=folder).fit(*messages(15, 0))


def test_the_extra_is_named_when_it_is_missing(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(NaivelyError, match=r"pip install .*\[encoder\]"):
        NaiveBayes(encoder=folder).fit(*messages(15, 0))


@pytest.mark.slow
def test_a_real_encoder_understands_paraphrases():
    """It downloads the encoder, 90 MB, unless that is cached."""
    taught = {
        "billing": ["I was charged twice", "my invoice is wrong", "please refund the fee"],
        "shipping": ["my parcel is late", "the courier lost it", "when will the order arrive"],
        "account": ["I forgot my password", "I cannot log in", "change my username"],
    }
    asked = {
        "overbilled by 20 dollars": "billing",
        "package never showed up": "shipping",
        "locked out, credentials rejected": "account",
    }
    name, texts = "Xenova/all-MiniLM-L6-v2", [text for each in taught.values() for text in each]
    model = NaiveBayes(encoder=name).fit(texts, [label for label in taught for _ in range(3)])
    assert model.predict(list(asked)).tolist() == list(asked.values())
    named = encoder.named(name)
    assert named[0].usage == encoder.Usage(tokens=256)
    together, alone = encoder.Encoder(*named).embed(texts), encoder.Encoder(*named)
    np.testing.assert_array_equal(together, [alone.embed([text])[0] for text in texts])
