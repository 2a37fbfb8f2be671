"""What the labelling page shows of a row, and of the progress so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from naively.deciding.tagging import choose
from naively.explaining.explain import explain
from naively.explaining.explanation import Explanation
from naively.intervals import interval
from naively.labelling.ledger import Ledger
from naively.labelling.worksheet import Answer, Worksheet
from naively.model import Model
from naively.report.mistakes import word_evidence
from naively.schema import Rows, Schema
from naively.tally.bags import Words

_SHOWN_CHARACTERS, _SHOWN_COLUMNS, _SHOWN_CLASSES, _SUMMARY = 5000, 200, 20, 240
_MAX_LOG_ODDS = 100
# Accuracy is that on the latest random rows, since the model was worse on earlier ones.
_WINDOW = 30


def card(sheet: Worksheet, schema: Schema, model: Model | None, position: int) -> dict[str, Any]:
    """A row's cells, each in pieces with their log odds for the model's guess; and that guess."""
    row = Rows(model.schema if model else schema, sheet.rows.slice(position, position + 1))
    why = explain(model, row) if model else None
    cells = []
    for column in row.schema.columns[:_SHOWN_COLUMNS]:
        text = row.cell(column.name, 0)
        text = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} …"
        pieces = _pieces(model, why, column.name, text) if model and why else [(text, 0.0)]
        cells.append({"name": column.name, "kind": column.kind, "pieces": pieces})
    ranked, guessed = predict(model, row) if model else ([], None)
    return {
        "position": position,
        "cells": cells,
        "guess": guessed,
        "probabilities": ranked,
        "note": why.note if why else "",
    }


def predict(model: Model, row: Rows) -> tuple[list[tuple[str, float]], Answer]:
    """The likeliest classes with their probabilities, and the model's answer."""
    posterior, names = model.posterior(row), model.labels.texts
    p = posterior.probabilities
    chosen = choose(p, model.cuts)[1] if model.schema.multilabel else posterior.winners
    likeliest = np.argsort(-p[0], kind="stable")[:_SHOWN_CLASSES]
    return [(names[n], float(p[0, n])) for n in likeliest], tuple(names[n] for n in chosen)


def summary(sheet: Worksheet, schema: Schema, position: int) -> str:
    """A row on one line, with its texts first."""
    row = Rows(schema, sheet.rows.slice(position, position + 1))
    names = dict.fromkeys((*schema.names("text"), *schema.used))
    line = " · ".join(filter(None, (row.cell(name, 0)[:_SUMMARY] for name in names)))
    return line if len(line) <= _SUMMARY else f"{line[:_SUMMARY]}…"


def progress(sheet: Worksheet, ledger: Ledger) -> dict[str, Any]:
    counts = Counter(name for answer in ledger.answers.values() for name in answer)
    answered = [step for step in ledger.steps if not step.skipped and step.before is None]
    first = len(ledger.answers) - len(answered)
    checks = [(first + n, s.was_right) for n, s in enumerate(answered) if s.was_right is not None]
    outcomes = [right for _, right in checks]
    return {
        "rows": sheet.rows.size,
        "labelled": len(ledger.answers),
        "skipped": len(ledger.skipped),
        "classes": [(name, counts[name]) for name in ledger.classes],
        "curve": [
            {"labels": labels, **_accuracy(outcomes[max(at + 1 - _WINDOW, 0) : at + 1])}
            for at, (labels, _) in enumerate(checks)
        ],
        "can_undo": bool(ledger.steps),
    }


def _accuracy(outcomes: Sequence[bool]) -> dict[str, float]:
    share = sum(outcomes) / len(outcomes)
    low, high = interval(share, len(outcomes))
    return {"accuracy": share, "low": low, "high": high, "rows": len(outcomes)}


def _pieces(model: Model, why: Explanation, column: str, text: str) -> list[tuple[str, float]]:
    own = [reason for reason in why.reasons if reason.column == column]
    terms = {r.value: float(np.clip(r.log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)) for r in own}
    features = [each for each in Words.among(model.tally.plan) if each.column == column]
    if not features:
        return [(text, sum(terms.values()))]
    pieces, done = [], 0
    for start, end, odds in word_evidence(features[0].tokenizer, text, terms):
        if start >= done:
            pieces += [(text[done:start], 0.0), (text[start:end], odds)]
            done = end
    return [piece for piece in (*pieces, (text[done:], 0.0)) if piece[0]]
