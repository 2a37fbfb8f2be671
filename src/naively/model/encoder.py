"""A pretrained sentence encoder: its files and settings, and running it through ONNX Runtime."""

import hashlib
import importlib
import json
import os
import re
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from naively.base.errors import Message, NaivelyError, missing_extra, warn
from naively.base.limits import MAX_VECTOR_WIDTH
from naively.base.options import threads
from naively.base.types import Record

# The environment variable that names another folder in which to look for a model's encoder.
ELSEWHERE = "NAIVELY_ENCODER"

_TOKENIZER, _CONFIG = "tokenizer.json", "config.json"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
# The files in which sentence-transformers and Transformers declare how a network is to be used.
_DECLARATIONS = ("*config.json", "config_sentence_transformers.json", "modules.json")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"
_NEEDS = f"An encoder needs {_TOKENIZER}, and {' or '.join(_NETWORKS)}."
# How ONNX serialises the key that names another file of weights.
_EXTERNAL_WEIGHTS = b"\n\x08location\x12"
_USUAL_TOKENS, _MAX_TOKENS = 256, 8192
_KNOWN_MODULES = {"Transformer", "StaticEmbedding", "Pooling", "Normalize"}
_POSITIONS_FROM_2 = ("roberta", "xlm-roberta", "camembert", "mpnet")

Vector = NDArray[np.float32]

# From (texts, tokens, width) to (texts, width). The scale is free, since vectors get length 1.
_POOLINGS: dict[str, Callable[[Vector], Any]] = {
    "mean": lambda x: x.mean(axis=1, dtype=np.float64),
    "cls": lambda x: x[:, 0],
    "lasttoken": lambda x: x[:, -1],
    "max": lambda x: x.max(axis=1),
    "weightedmean": lambda x: np.average(x, 1, np.arange(1, x.shape[1] + 1)),
}

# Far more than a token takes, so that a huge text is not tokenised whole.
_CHARACTERS_A_TOKEN = 32
# Recent vectors are kept, since training and evaluation read each row several times.
_CACHE_BYTES, _BYTES_AN_ENTRY = 2**28, 300
_TOKENS_AT_ONCE = 512
_PROBES = ("Where is my parcel today?", "1, 2, 3 and 4 are small.", "the card was charged twice")
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}

_MOST_LOADED = 2
_LOADED: "dict[tuple[str, Usage], Encoder]" = {}
_LOADING = threading.Lock()


class Usage(Record, omit_defaults=True):
    """How an encoder's makers say to run it. The defaults are for one that declares nothing."""

    pooling: Literal["mean", "cls", "lasttoken", "max", "weightedmean"] = "mean"
    # None stands for the tokenizer's own limit, up to _USUAL_TOKENS.
    tokens: Annotated[int, msgspec.Meta(ge=1, le=_MAX_TOKENS)] | None = None
    prompt: str = ""
    lower_case: bool = False
    first_position: Literal[0, 2] = 0
    # How many of the leading components are kept. None keeps all.
    width: Annotated[int, msgspec.Meta(ge=1)] | None = None
    # Modules that follow the pooling, which the network itself must then include.
    modules: tuple[str, ...] = ()


class EncoderId(Record):
    """What a model records of its encoder."""

    # The name on the Hub, or the absolute path of a folder.
    name: str
    sha256: str
    # The commit on the Hub. A folder has none.
    revision: Annotated[str, msgspec.Meta(pattern=r"\A\w+\Z")] | None = None
    usage: Usage = Usage()

    def __post_init__(self) -> None:
        if self.revision and not _HUB_NAME.fullmatch(self.name):
            raise ValueError("the encoder's name is not one on Hugging Face")


class EncoderFiles(NamedTuple):
    """The files' contents. They are read once, so that what is hashed is what is run."""

    tokenizer: bytes
    network: bytes
    sha256: str


def extra(module: str) -> Any:
    """A module that the extra `encoder` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra("encoder", "A sentence encoder") from error


def named(name: str) -> tuple[EncoderId, EncoderFiles]:
    """The encoder that the user named. Unless it is a folder, it is downloaded or in the cache."""
    if (folder := Path(name).expanduser()).is_dir():
        place, revision = str(folder.resolve()), None
    elif _HUB_NAME.fullmatch(name):
        folder = _downloaded(name)
        place, revision = name, folder.name
    else:
        fix = Message("Give a folder, or a name such as {encoder}.", encoder=_EXAMPLE)
        raise NaivelyError(f"The encoder {name!r} is no folder, nor a Hugging Face name.", fix)
    if (files := _in_folder(folder)) is None:
        raise NaivelyError(f"{name!r} holds no encoder in ONNX form.", _NEEDS)
    try:
        return EncoderId(place, files.sha256, revision, _declared(folder)), files
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _unusable(name, f"its settings cannot be followed: {error}") from error


def _declared(folder: Path) -> Usage:
    """What the folder's settings say, as sentence-transformers reads them."""

    def read(name: str) -> Any:
        return json.loads(path.read_bytes()) if (path := folder / name).is_file() else {}

    modules = {each["type"].split(".")[-1]: each["path"] for each in read("modules.json")}
    network, inputs = read(_CONFIG), read("sentence_bert_config.json")
    model = read("config_sentence_transformers.json")
    prompt = model["prompts"][name] if (name := model.get("default_prompt_name")) else ""
    first = 2 if network.get("model_type") in _POSITIONS_FROM_2 else 0
    limits = [read("tokenizer_config.json").get("model_max_length") or 0]
    limits.append(network.get("max_position_embeddings", 0) - first)
    # A bare export says only how many tokens fit, and not how many it was trained to read.
    most = _MAX_TOKENS if modules or inputs else _USUAL_TOKENS
    tokens = inputs.get("max_seq_length") or min((n for n in limits if n > 0), default=None)
    usage = {
        "pooling": _pooling(read(f"{modules.get('Pooling', '1_Pooling')}/{_CONFIG}"), prompt),
        "tokens": tokens and min(tokens, most),
        "prompt": prompt,
        "lower_case": bool(inputs.get("do_lower_case")),
        "first_position": first,
        "width": model.get("truncate_dim"),
        "modules": sorted(modules.keys() - _KNOWN_MODULES),
    }
    return msgspec.convert(usage, Usage)


def _pooling(config: dict[str, Any], prompt: str) -> str:
    # Older folders have a flag for each mode, such as pooling_mode_cls_token.
    flags = [key.split("_")[2] for key, on in config.items() if on and "pooling_mode_" in key]
    modes = config.get("pooling_mode", flags) or "mean"
    mode = " and ".join(m.split("_")[0] for m in ([modes] if isinstance(modes, str) else modes))
    if prompt and not config.get("include_prompt", True):
        mode += " without the prompt"
    if mode not in _POOLINGS:
        raise ValueError(f"it pools by {mode}.")
    return mode


def recorded(encoder: EncoderId) -> EncoderFiles:
    """The encoder that a model was trained with. A model file alone never starts a download."""
    name, revision = encoder.name, encoder.revision
    changed = None
    for folder in (os.environ.get(ELSEWHERE), _cached(name, revision) if revision else name):
        if folder and (files := _in_folder(Path(folder))):
            if files.sha256 == encoder.sha256:
                return files
            changed = folder, files.sha256
    fix = "Put it back"
    if revision:
        fix = f"Run `hf download {name} {_TOKENIZER} {_NETWORKS[0]} --revision {revision}`"
    fix += f", or set {ELSEWHERE} to a folder that holds a copy."
    if changed is None:
        raise NaivelyError(f"The model's encoder, {name!r}, is not on this machine.", fix)
    raise NaivelyError(
        f"The encoder in {str(changed[0])!r} has changed since the model was trained with "
        f"{name!r}: its hash is {changed[1][:12]}, not {encoder.sha256[:12]}.",
        f"{fix} Otherwise train the model again.",
    )


def _in_folder(folder: Path) -> EncoderFiles | None:
    try:
        networks = [folder / name for name in _NETWORKS if (folder / name).is_file()]
        if not networks or not (folder / _TOKENIZER).is_file():
            return None
        tokenizer, network = (folder / _TOKENIZER).read_bytes(), networks[0].read_bytes()
    except OSError as error:
        cause = f"The encoder in {str(folder)!r} cannot be read: {error.strerror}."
        raise NaivelyError(cause, "Check the path and its permissions.") from error
    digests = hashlib.sha256(tokenizer).digest() + hashlib.sha256(network).digest()
    return EncoderFiles(tokenizer, network, hashlib.sha256(digests).hexdigest())


def _cached(name: str, revision: str | None) -> Path | None:
    """The folder of a download in the Hugging Face cache."""
    path = extra("huggingface_hub").try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    return Path(path).parent if isinstance(path, str) else None


def _downloaded(name: str) -> Path:
    """The folder in the cache, after fetching the files that are read, if it lacks them."""
    hub, cached = extra("huggingface_hub"), _cached(name, None)
    is_cached = cached is not None and any((cached / file).is_file() for file in _NETWORKS)
    if cached and is_cached and (cached / _CONFIG).is_file():
        return cached
    try:
        folder = Path(hub.hf_hub_download(name, _TOKENIZER)).parent
        listed = hub.list_repo_files(name, revision=folder.name)
        wanted = [file for file in _NETWORKS if file in listed][:1]
        wanted += [file for file in listed if any(map(Path(file).match, _DECLARATIONS))]
        # _CONFIG comes last, to mark the download as complete.
        for file in sorted(wanted, key=_CONFIG.__eq__):
            hub.hf_hub_download(name, file, revision=folder.name)
    # The Hub's client has no common base for its own errors and those of its HTTP library.
    except Exception as error:
        if cached and is_cached:
            warn(f"The settings of {name!r} cannot be downloaded, so it may be read wrongly.")
            return cached
        raise NaivelyError(
            f"The encoder {name!r} is no folder here, and cannot be downloaded from Hugging Face "
            f"({type(error).__name__}).",
            f"Check the name and the connection, or give a folder. {_NEEDS}",
        ) from error
    return folder


def _unusable(name: str, reason: object) -> NaivelyError:
    return NaivelyError(
        f"The encoder {name!r} cannot be run: {str(reason)[:200].strip()}",
        "Give a sentence encoder in one ONNX file, whose inputs are among input_ids, "
        "attention_mask, token_type_ids, position_ids and offsets.",
    )


class Encoder:
    """Turns each text into a vector of length 1."""

    def __init__(self, identity: EncoderId, files: EncoderFiles) -> None:
        tokenizers, runtime = extra("tokenizers"), extra("onnxruntime")
        self._name, self._usage, self._lock = identity.name, identity.usage, threading.Lock()
        self._cache: OrderedDict[bytes, bytes] = OrderedDict()
        if _EXTERNAL_WEIGHTS in files.network:
            raise _unusable(self._name, "its weights are in another file.")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = runtime.InferenceSession(
                files.network, options, providers=["CPUExecutionProvider"]
            )
            # The session would keep the file's bytes, only to retry on another provider.
            self._session.disable_fallback()
            self._session._model_bytes = None
            self._inputs = {i.name: _INTEGERS[i.type] for i in self._session.get_inputs()}
            outputs = [output.name for output in self._session.get_outputs()]
            # model2vec's form: a bag of tokens, with no special or unknown ones.
            self._is_bag = "offsets" in self._inputs
            settings = _cutting(json.loads(files.tokenizer), self._usage.tokens)
            self._unknown = _unknown_token(settings["model"]) if self._is_bag else None
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
            # Before version 1, a tokenizer was not compiled.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        # The errors of these libraries have no common base.
        except Exception as error:
            raise _unusable(self._name, error) from error
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        if self._usage.modules and "sentence_embedding" not in outputs:
            module = self._usage.modules[0]
            raise _unusable(self._name, f"it declares a {module} module, which its network lacks.")
        self.width = self._run([self._tokens(_PROBES[0]) or [0]]).shape[1]
        if not 0 < self.width <= MAX_VECTOR_WIDTH:
            raise _unusable(self._name, f"its vectors have {self.width:,} numbers")

    def embed(self, texts: Sequence[str]) -> Vector:
        """The texts' vectors, as (texts, width)."""
        most = _CHARACTERS_A_TOKEN * max(self._usage.tokens or 0, _USUAL_TOKENS)
        texts = [text[:most] for text in texts]
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with self._lock:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        new = self._run_all([*missing.values()]) if missing else ()
        found |= zip(missing, (vector.tobytes() for vector in new), strict=True)
        with self._lock:
            for key, vector in found.items():
                self._cache[key] = vector
                self._cache.move_to_end(key)
            while len(self._cache) > _CACHE_BYTES // (4 * self.width + _BYTES_AN_ENTRY):
                self._cache.popitem(last=False)
        joined = b"".join(found[key] for key in keys)
        return np.frombuffer(joined, np.float32).reshape(len(keys), self.width)

    def _run_all(self, texts: list[str]) -> Vector:
        tokens = [*map(self._tokens, texts)]
        if len(tokens) == 1 and tokens[0]:
            return self._run(tokens)  # A thread and a progress bar would take longer than this.
        vectors = np.zeros((len(texts), self.width), np.float32)
        batches = [*self._batches(tokens)]
        bar = extra("tqdm").tqdm(
            total=len(texts), desc="Embedding", unit=" texts", delay=1, leave=False, disable=None
        )
        # Leaving `map` early, as on Ctrl-C, cancels the batches that have not begun.
        with bar, ThreadPoolExecutor(threads()) as pool:
            done = pool.map(self._run, ([tokens[row] for row in rows] for rows in batches))
            for rows, found in zip(batches, done, strict=True):
                vectors[rows] = found
                bar.update(len(rows))
        return vectors

    def _batches(self, tokens: list[list[int]]) -> Iterator[list[int]]:
        """The positions of texts that are equally long, and so need no padding."""
        by_length = defaultdict(list)
        for position, ids in enumerate(tokens):
            by_length[len(ids)].append(position)
        by_length.pop(0, None)
        for length, rows in by_length.items():
            step = max(_TOKENS_AT_ONCE // length, 1) if len(rows) > 1 and self._may_batch else 1
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    @cached_property
    def _may_batch(self) -> bool:
        """Whether a text's vector is the same in a batch. A quantised network's is not."""
        probes = [self._tokens(text) or [0] for text in _PROBES]
        probes = [ids[: min(map(len, probes))] for ids in probes]
        try:
            return np.array_equal(self._run(probes), [self._run([ids])[0] for ids in probes])
        except NaivelyError:
            return False

    def _tokens(self, text: str) -> list[int]:
        text = self._usage.prompt + text
        try:
            encoding = self._tokenizer.encode(
                text.lower() if self._usage.lower_case else text,
                add_special_tokens=not self._is_bag,
            )
        except Exception as error:
            raise _unusable(self._name, error) from error
        return [token for token in encoding.ids if token != self._unknown]

    def _run(self, tokens: list[list[int]]) -> Vector:
        ids = np.array(tokens)
        given = {
            "input_ids": ids.ravel() if self._is_bag else ids,
            "offsets": np.arange(len(ids)) * ids.shape[1],
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1] + self._usage.first_position,
        }
        try:
            feed = {name: given[name].astype(kind) for name, kind in self._inputs.items()}
            (output,) = self._session.run([self._output], feed)
            output = output.reshape(len(ids), -1, output.shape[-1])[:, :, : self._usage.width]
            pooled = _POOLINGS[self._usage.pooling](output)
        except Exception as error:
            raise _unusable(self._name, error) from error
        lengths = np.linalg.norm(pooled.astype(np.float64), axis=1, keepdims=True)
        if not np.isfinite(lengths).all():
            raise _unusable(self._name, "it gave a vector that is not finite")
        vectors: Vector = (pooled / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        return vectors


def _cutting(tokenizer: dict[str, Any], tokens: int | None) -> dict[str, Any]:
    """The contents of tokenizer.json, set to keep the first `tokens` and to pad nothing."""
    own = (tokenizer.get("truncation") or {}).get("max_length", _USUAL_TOKENS)
    cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
    cut["max_length"] = tokens or min(own, _USUAL_TOKENS)
    return tokenizer | {"truncation": cut, "padding": None}


def _unknown_token(model: dict[str, Any]) -> Any:
    return model["vocab"].get(model["unk_token"]) if "unk_token" in model else model.get("unk_id")


def load(identity: EncoderId, files: EncoderFiles) -> Encoder:
    """The encoder in these files. The process keeps the last few, and so their recent vectors."""
    with _LOADING:
        if (key := (files.sha256, identity.usage)) not in _LOADED:
            _LOADED[key] = Encoder(identity, files)
        if len(_LOADED) > _MOST_LOADED:
            del _LOADED[next(iter(_LOADED))]
        return _LOADED[key]
