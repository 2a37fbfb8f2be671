"""`help` describes every parameter and its default, and its examples run."""

import doctest
import inspect
import re

import pytest

import naively
from naively import NaiveBayes
from naively.base.keywords import ReadKeywords

FUNCTIONS = [naively.train, naively.evaluate, naively.audit]
METHODS = [m for name, m in vars(NaiveBayes).items() if callable(m) and not name.startswith("_")]
WITH_EXAMPLES = [naively, NaiveBayes, *FUNCTIONS, naively.load, naively.merge, naively.bayes]
WITH_EXAMPLES += [method for method in METHODS if ">>>" in (method.__doc__ or "")]
OPTIONS = inspect.signature(NaiveBayes).parameters | ReadKeywords.__annotations__


def name_of(documented):
    return documented.__name__


def entries(documented):
    """The type that the docstring gives for each parameter, from its line `name : type`."""
    return dict(re.findall(r"^(\w+) : (.*)$", inspect.getdoc(documented), re.MULTILINE))


@pytest.mark.parametrize("documented", [NaiveBayes, *FUNCTIONS, *METHODS], ids=name_of)
def test_every_parameter_is_described_with_its_default(documented):
    parameters = dict(inspect.signature(documented).parameters)
    parameters.pop("self", None)
    text, types = inspect.getdoc(documented), entries(documented)
    for name, parameter in parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY or name in OPTIONS:
            default = parameter.default
            ending = "optional" if default is None else f"default {default!r}".replace("'", '"')
            shared = name == "weight" and documented is not naively.train
            assert shared or types[name].endswith(ending), name
        assert re.search(rf"\b{name}\b", text), name


@pytest.mark.parametrize("documented", WITH_EXAMPLES, ids=name_of)
def test_the_examples_run(documented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = dict(getattr(documented, "__globals__", {})) if documented is naively.bayes else {}
    test = doctest.DocTestParser().get_doctest(documented.__doc__, names, "help", None, 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted
    assert not result.failed
