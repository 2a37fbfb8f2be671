"""How the files in this folder were made. Run it only with the release a3b49dc installed."""

import json
import pickle
from pathlib import Path

import naively
from naively import NaiveBayes, store

assert store.FORMAT_VERSION == 1
HERE = Path(__file__).parent

WORDS = {"billing": ["refund", "card", "invoice"], "shipping": ["parcel", "late", "courier"]}
y = [("billing", "shipping")[n % 5 < 2] for n in range(60)]
X = [
    {
        "subject": f"about my {WORDS[team][n % 3]} and the {WORDS[y[n - n % 4]][n % 2]}",
        "months": n % 7 + 2.5 * (team == "billing"),
        "remark": None,
    }
    for n, team in enumerate(y)
]
labelled = [row | {"team": team} for row, team in zip(X, y, strict=True)]
kinds = {"subject": "text"}

from_y = NaiveBayes(columns=kinds).fit(X, y)
from_column = naively.train(labelled, "team", columns=kinds, plain=True, smoothing=0.5)
pickled = {
    "from_y": from_y,
    "from_column": from_column,
    "unfitted": NaiveBayes(columns=kinds, plain=True, ngrams=2, prior="uniform"),
    "container": {
        "models": [from_y, from_column],
        "like": NaiveBayes(like=from_column),
        "prediction": from_column.predict_one(X[0]),
    },
}
for name, value in pickled.items():
    (HERE / f"{name}.pickle").write_bytes(pickle.dumps(value, 4))
from_y.save(HERE / "empty_column.naively")

# Each model's probabilities for the first rows, before and after it learns those rows again.
answers = {}
for name, model in (("from_y", from_y), ("from_column", from_column)):
    answers[name] = model.predict_proba(X[:4]).tolist()
    answers[f"{name}, updated"] = model.partial_fit(X[:4], y[:4]).predict_proba(X[:4]).tolist()
answers["unfitted"] = pickled["unfitted"].fit(X, y).predict_proba(X[:4]).tolist()
(HERE / "expected.json").write_text(json.dumps({"X": X, "y": y, "answers": answers}) + "\n")
