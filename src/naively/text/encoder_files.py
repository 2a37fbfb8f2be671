"""Finding a sentence encoder's two files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import hashlib
import importlib
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from naively.errors import Message, NaivelyError, missing_extra

# The environment variable that names another folder in which to look for a model's encoder.
ELSEWHERE = "NAIVELY_ENCODER"

_TOKENIZER = "tokenizer.json"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_NEEDS = f"An encoder needs {_TOKENIZER}, and {' or '.join(_NETWORKS)}."


class EncoderId(msgspec.Struct, frozen=True):
    """What a model records of its encoder."""

    # The name on the Hub, or the absolute path of a folder.
    name: str
    sha256: str
    # The commit on the Hub. A folder has none.
    revision: Annotated[str, msgspec.Meta(pattern=r"\A\w+\Z")] | None = None

    def __post_init__(self) -> None:
        if self.revision and not _HUB_NAME.fullmatch(self.name):
            raise ValueError("the encoder's name is not one on Hugging Face")


@dataclass(frozen=True)
class EncoderFiles:
    """The files' contents. They are read once, so that what is hashed is what is run."""

    tokenizer: bytes
    network: bytes

    @cached_property
    def sha256(self) -> str:
        digests = (hashlib.sha256(content).digest() for content in (self.tokenizer, self.network))
        return hashlib.sha256(b"".join(digests)).hexdigest()


def extra(module: str) -> Any:
    """A module that the extra `encoder` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra("encoder", "A sentence encoder") from error


def named(name: str) -> tuple[EncoderId, EncoderFiles]:
    """The encoder that the user named, which is downloaded unless it is a folder or is cached."""
    if (folder := Path(name).expanduser()).is_dir():
        if (files := _in_folder(folder)) is None:
            raise NaivelyError(f"The folder {name!r} holds no encoder.", _NEEDS)
        return EncoderId(str(folder.resolve()), files.sha256), files
    if not _HUB_NAME.fullmatch(name):
        fix = Message(
            "Give a folder, or a name such as {encoder}.", encoder="Xenova/all-MiniLM-L6-v2"
        )
        raise NaivelyError(f"The encoder {name!r} is no folder, nor a Hugging Face name.", fix)
    snapshot = _cached(name, None)
    if snapshot is None or (files := _in_folder(snapshot)) is None:
        files = _in_folder(snapshot := _downloaded(name))
    if files is None:
        raise NaivelyError(f"{name!r} on Hugging Face is not an encoder in ONNX form.", _NEEDS)
    return EncoderId(name, files.sha256, snapshot.name), files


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
        return EncoderFiles((folder / _TOKENIZER).read_bytes(), networks[0].read_bytes())
    except OSError as error:
        cause = f"The encoder in {str(folder)!r} cannot be read: {error.strerror}."
        raise NaivelyError(cause, "Check the path and its permissions.") from error


def _cached(name: str, revision: str | None) -> Path | None:
    """The folder of a download in the Hugging Face cache."""
    path = extra("huggingface_hub").try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    return Path(path).parent if isinstance(path, str) else None


def _downloaded(name: str) -> Path:
    hub = extra("huggingface_hub")
    try:
        folder = Path(hub.hf_hub_download(name, _TOKENIZER)).parent
        for network in _NETWORKS:
            if hub.file_exists(name, network):
                hub.hf_hub_download(name, network)
                break
    # The Hub's client has no common base for its own errors and those of its HTTP library.
    except Exception as error:
        raise NaivelyError(
            f"The encoder {name!r} is no folder here, and cannot be downloaded from Hugging Face "
            f"({type(error).__name__}).",
            f"Check the name and the connection, or give a folder. {_NEEDS}",
        ) from error
    return folder
