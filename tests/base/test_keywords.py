"""Each option in `base/keywords.py` has a flag, and reaches the code that uses it."""

import ast
import inspect
from importlib.metadata import version

import pytest

import naively
from naively import NaiveBayes
from naively.answer.decisions import Decider
from naively.apps.cli import parsers
from naively.base.errors import Option
from naively.base.keywords import DecideKeywords, ModelKeywords, ReadKeywords, RowKeywords
from naively.base.options import Options

MODEL, DECIDE, READ = (g.__annotations__ for g in (ModelKeywords, DecideKeywords, ReadKeywords))


def test_every_option_reaches_the_code_that_uses_it():
    assert MODEL.keys() == {*Options.__struct_fields__, "like", "n_jobs"}
    assert DECIDE.keys() <= {*inspect.signature(Decider).parameters, *RowKeywords.__annotations__}
    given = {name: object() for name in MODEL}
    assert NaiveBayes(**given).get_params() == given


@pytest.mark.parametrize("verb", ["train", "evaluate", "audit", "predict"])
def test_every_option_has_a_flag(verb):
    own = {} if verb == "predict" else inspect.signature(getattr(naively, verb)).parameters
    names = {*(DECIDE if verb == "predict" else MODEL), *READ, *own} - {"data", "options"}
    flags = {flag: a.dest for a in parsers()[1][verb]._actions for flag in a.option_strings}
    assert {name: flags.get(Option(name).text(flags=True)) for name in names} == {
        n: n for n in names
    }


def test_type_checkers_see_the_same_exports_as_python():
    tree = ast.parse(inspect.getsource(naively))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    seen = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert seen == {name: getattr(naively, name).__module__ for name in naively.__all__}
    assert naively.__version__ == version("naively")
