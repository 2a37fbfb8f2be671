"""Made-up customers, of whom any number can be drawn afresh."""

import functools

import numpy as np
import pandas as pd

import naively

WORDS = [f"w{number}" for number in range(300)]
ZIPF = 1 / np.arange(1, 151) / (1 / np.arange(1, 151)).sum()
COLUMNS = {"note": "text", "joined": "date"}


def customers(size, seed):
    """`plan`, `spend` and `note` bear on `churn`, and `region` and `joined` do not."""
    random = np.random.default_rng(seed)
    leaves = random.random(size) < 0.4
    ranks = random.choice(len(ZIPF), (size, 6), p=ZIPF)
    ranks[:, 0] += 150 * leaves * (random.random(size) < 0.6)
    days = pd.to_timedelta(random.integers(0, 365, size), "D")
    return pd.DataFrame(
        {
            "plan": np.where(random.random(size) < np.where(leaves, 0.15, 0.8), "Pro", "Free"),
            "region": random.choice(["north", "south", "east", "west"], size),
            "spend": random.normal(50 - 12 * leaves, 10).round(1),
            "joined": (pd.Timestamp("2023-01-01") + days).strftime("%Y-%m-%d"),
            "note": [" ".join(WORDS[rank] for rank in row) for row in ranks],
            "churn": np.where(leaves, "yes", "no"),
        }
    )


TRAIN = customers(1000, 0)


@functools.cache
def trained(plain=False):
    """A model that tests share, and so must not change."""
    return naively.train(TRAIN, "churn", columns=COLUMNS, plain=plain)
