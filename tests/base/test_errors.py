import pickle
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

import naively
from naively.base.errors import Either, Message, NaivelyError, Option, collected_warnings, warn


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (Option("top"), "top", "--top"),
        (Option("n_jobs", 2), "n_jobs=2", "--jobs 2"),
        (Option("plain", True), "plain=True", "--plain"),
        (Option("quotes", False), "quotes=False", "--no-quotes"),
        (Option("missing", ["a b", "-"]), "missing=['a b', '-']", "--missing 'a b' --missing=-"),
        (Option("columns", {"age": "text"}), "columns={'age': 'text'}", "--column age=text"),
    ],
)
def test_python_names_keywords_and_the_command_line_flags(option, keyword, flag):
    error = NaivelyError("It failed.", Message("Pass {}.", option))
    assert str(error) == f"It failed. Pass {keyword}."
    assert error.text(flags=True) == f"It failed. Pass {flag}."
    assert error.fix.options == [option]


@given(st.text(min_size=1))
def test_a_users_text_is_never_interpreted(text):
    error = NaivelyError(text, Message("{missing}", missing=text))
    assert error.cause.text(flags=True) == text
    assert shlex.split(error.fix.text(flags=True)) in (["--missing", text], [f"--missing={text}"])


def test_an_error_keeps_its_parts_when_pickled():
    error = NaivelyError("It is stale.", Message("Run {}.", Either("tune()", "naively tune")))
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.fix.text(flags=True)) == (str(error), "Run naively tune.")


@pytest.mark.parametrize("function", [naively.evaluate, naively.audit])
def test_a_call_that_fails_still_gives_its_warnings_once(saved, function):
    files = [saved("x,y\na,p\nb,p\n", "one.csv"), saved("x,y,z\nc,p,1\n", "two.csv")]
    with pytest.warns(naively.NaivelyWarning) as heard, pytest.raises(NaivelyError):
        function(files, "y", n_jobs=2, **{"folds": 9} if function is naively.evaluate else {})
    assert sum("same columns" in str(each.message) for each in heard) == 1


def test_collecting_warnings_leaves_those_of_other_threads_alone():
    with pytest.warns(naively.NaivelyWarning) as heard, collected_warnings(quiet=True) as ours:  # noqa: PT031
        warn("ours")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warn, "theirs").result()
        assert [str(each.message) for each in heard] == ["theirs"]
    assert list(ours) == ["ours"]
