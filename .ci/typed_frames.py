"""A Dask DataFrame's predictions are typed as a frame, and a local one's as an array.

mypy checks this with the source. It is never run.
"""

from typing import Any, assert_type

import dask.dataframe as dd
import polars as pl
from numpy.typing import NDArray

import naively


def check(model: naively.NaiveBayes, distributed: dd.DataFrame, local: pl.DataFrame) -> None:
    assert_type(model.predict(distributed), dd.DataFrame)
    assert_type(model.predict_proba(distributed), dd.DataFrame)
    assert_type(model.decide(distributed, top=2), dd.DataFrame)
    assert_type(model.predict(local), NDArray[Any])
