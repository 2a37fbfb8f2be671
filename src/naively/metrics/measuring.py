"""Testing a model on labelled rows, by the metrics that suit it."""

from __future__ import annotations

from naively.metrics.accumulator import measure
from naively.metrics.label_metrics import MultilabelMetrics, measure_labels
from naively.metrics.results import Metrics
from naively.model import Model
from naively.sources import Source


def metrics_of(
    model: Model, source: Source, threads: int, positive: object
) -> Metrics | MultilabelMetrics:
    return (measure_labels if model.schema.multilabel else measure)(
        model, source, threads, positive
    )
