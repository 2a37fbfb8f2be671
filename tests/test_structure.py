"""Rules of the source tree that no linter holds."""

import ast
from collections import Counter
from pathlib import Path

import naively

SOURCE = Path(naively.__file__).parent
MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}


def repeated(names):
    return [name for name, times in Counter(names).items() if times > 1]


def test_no_two_modules_share_a_name():
    assert repeated(path.stem for path in MODULES) == ["__init__"]


def test_no_two_classes_share_a_name():
    nodes = (node for tree in MODULES.values() for node in tree.body)
    names = (node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert repeated(name for name in names if not name.startswith("_")) == []
