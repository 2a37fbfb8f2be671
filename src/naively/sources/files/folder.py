"""A folder with a subfolder of text files for each class."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from naively.errors import Message, NaivelyError
from naively.limits import MAX_CELL_BYTES
from naively.sources.batch import Batch
from naively.sources.buffers import from_utf8
from naively.sources.files.decoding import BLOCK_BYTES, PAST_CELL_LIMIT
from naively.sources.files.label_lists import LABEL
from naively.sources.files.opened import OpenFile
from naively.sources.files.stream import plain_name

# System files that, unlike most, do not start with a dot.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".arrow", ".feather", ".jsonl", ".xlsx", ".arff")


def read_folder(file: OpenFile) -> Iterator[Batch]:
    """A row for each file. A folder without subfolders holds rows that have no label."""
    root = Path(file.request.path)
    paths = _documents(file, root)
    texts: list[bytes] = []
    size = 0
    for done, path in enumerate(paths, 1):
        texts.append(_document(file, path))
        size += len(texts[-1])
        if size < BLOCK_BYTES and done < len(paths):
            continue
        inside = [each.relative_to(root) for each in paths[done - len(texts) : done]]
        columns = {file.request.text_name: from_utf8(texts)}
        if len(inside[0].parts) > 1:
            columns = {LABEL: from_utf8([utf8_name(each.parts[0]) for each in inside]), **columns}
        # Only on request, as when predictions keep it: the path would leak the label into training.
        if "file" in file.request.expect:
            columns["file"] = from_utf8([utf8_name(each.as_posix()) for each in inside])
        file.report_fraction(done / len(paths))
        yield file.batch(columns)
        texts, size = [], 0


def _documents(file: OpenFile, root: Path) -> list[Path]:
    inside = entries(root)
    loose = [path for path in inside if path.is_file()]
    labelled = [path for folder in inside if folder.is_dir() for path in files_under(folder)]
    paths = labelled or loose
    if not paths:
        raise NaivelyError(f"The folder {root} has no files.", "Add a subfolder for each class.")
    suffix = plain_name(paths[0]).suffix
    if file.options.format is None and suffix.lower() in TABLE_SUFFIXES:
        fix = "Give the files themselves, as in {}, or pass {format} to read each as a text."
        ending = suffix if suffix == paths[0].suffix else suffix + paths[0].suffix
        pattern = root.joinpath(*["*"] * (len(paths[0].relative_to(root).parts) - 1), "*" + ending)
        advice = Message(fix, pattern, format="folder")
        raise NaivelyError(f"The folder {root} holds {suffix} files.", advice)
    if labelled and loose:
        file.warn_once(
            "loose",
            f"{root}: files that are in no class's subfolder are left out: {len(loose):,}, "
            f"such as {loose[0].name!r}.",
        )
    return paths


def entries(folder: Path) -> list[Path]:
    """A folder's files and subfolders, in order, without hidden ones."""
    names = (path.name for path in folder.iterdir())
    shown = (name for name in names if name[0] != "." and name.lower() not in _SYSTEM_FILES)
    return [folder / name for name in sorted(shown)]


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth, in order, without hidden ones."""
    for path in entries(folder):
        if path.is_file():
            yield path
        # A symbolic link to an ancestor would recurse forever.
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from files_under(path)


def _document(folder: OpenFile, path: Path) -> bytes:
    blocks = []
    size = 0
    with folder.member(path) as file:
        while block := file.text.read():
            blocks.append(block)
            size += len(block)
            if size > MAX_CELL_BYTES:
                raise NaivelyError(f"{path} is {PAST_CELL_LIMIT} for one text.", "Split it.")
    return b"".join(blocks).removesuffix(b"\n")


def utf8_name(name: str) -> bytes:
    return os.fsencode(name).decode(errors="backslashreplace").encode()
