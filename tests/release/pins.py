"""The released attributes and JSON keys of results, and the check that a result still has them."""

from collections.abc import Mapping


def shape(names, **nested):
    """Names that must be present. A nested shape is that of a value, or of each one in a list."""
    return {name: {} for name in names.split()} | nested


REASON = shape("column value times log_odds counts")
EXPLANATION = shape(
    "label probability note runner_up prior likelihood coefficient posterior factors log_odds "
    "prior_log_odds offset_log_odds",
    reasons=REASON,
    unused=shape("column value why"),
)
METRICS = shape(
    "method rows accuracy interval baseline majority log_loss macro_f1 auc confusion ece unseen "
    "duplicates",
    classes=shape("label support precision recall f1 auc"),
    reliability=shape("low high rows probability accuracy"),
    coverage=shape("min_probability coverage precision"),
    mistakes=shape("place label predicted probability"),
)
DUPLICATES = shape("", duplicates=shape("share accuracy log_loss"))
AUDIT = shape(
    "rows disputed",
    suspects=shape("origin row position label label_probability likely probability reasons"),
)
# What the verbs that write a model print.
OVERVIEW = shape(
    "label plain rows classes learned forgotten notes accuracy baseline rows_scored",
    columns=shape("name kind reason dropped"),
)
SUMMARY = OVERVIEW | shape("prior offsets")
DECISIONS = shape("coverage", promise=shape("precision margin coverage measured"))


def assert_has(result, pinned):
    """The result, an object or parsed JSON, has every name in the shape."""
    for name, nested in pinned.items():
        value = result[name] if isinstance(result, Mapping) else getattr(result, name)
        assert_has(value[0] if nested and isinstance(value, list | tuple) else value, nested)
