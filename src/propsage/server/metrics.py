"""`/metrics`: requests, and what the scored rows are like beside the validation rows of the model's fit."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from propsage.evaluation.drift import Observed
from propsage.live.keeper import Served, State

RECENT = 5000  # scores that the stability index compares
_SECONDS = 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2, 10


@dataclass
class _Seen:
    """Since one model was taken up. Each has its own bins."""

    model: str
    bins: Counter[int] = field(default_factory=Counter)
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT))
    total: float = 0
    unseen: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)


class Metrics:
    def __init__(self) -> None:
        self._registry, self._lock, self._seen = prometheus.CollectorRegistry(), threading.Lock(), _Seen("")
        prometheus.ProcessCollector(registry=self._registry)
        self._requests = prometheus.Histogram(
            "propsage_request_seconds", "Time to answer.", ["path", "status"], buckets=_SECONDS, registry=self._registry
        )

    def count(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).observe(seconds)

    def watch(self, model: Served, found: Observed) -> None:
        bins = np.searchsorted(model.report.usual.bounds, found.scores).tolist()
        with self._lock:
            self._seen = seen = self._seen if self._seen.model == model.id else _Seen(model.id)
            seen.bins.update(bins)
            seen.recent.extend(bins)
            seen.total += float(found.scores.sum())
            seen.unseen.update(found.unseen)
            seen.unknown.update(found.unknown)

    def export(self, state: State, waiting: Mapping[str, int]) -> bytes:
        with self._lock:
            seen = self._seen if self._seen.model == state.model.id else _Seen(state.model.id)
            families = _Families([*_condition(state, waiting), *_drift(state.model, seen)])
        return prometheus.generate_latest(self._registry) + prometheus.generate_latest(families)


@dataclass
class _Families:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _labelled(kind: type, name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = kind(f"propsage_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _condition(state: State, waiting: Mapping[str, int]) -> Iterator[Metric]:
    yield _labelled(GaugeMetricFamily, "model_info", "The model in use.", "model", {state.model.id: 1})
    yield _labelled(GaugeMetricFamily, "waiting_requests", "Let in and not yet answered.", "queue", waiting)
    sizes = {"base": len(state.graph.base), "overlay": len(state.graph.overlaid)}
    yield _labelled(GaugeMetricFamily, "graph_rows", "Rows and bare keys in the graph.", "part", sizes)


def _drift(model: Served, seen: _Seen) -> Iterator[Metric]:
    usual = model.report.usual
    bounds, counts = [*map(repr, usual.bounds), "+Inf"], np.cumsum([seen.bins[at] for at in range(len(usual.shares))])
    buckets = list(zip(bounds, counts.tolist(), strict=True))
    yield HistogramMetricFamily("propsage_score", "Scores given by this model.", buckets, seen.total)
    shares = dict(zip(bounds, np.cumsum(usual.shares).tolist(), strict=True))
    yield _labelled(
        GaugeMetricFamily, "training_score_share", "Validation rows that scored this or less.", "le", shares
    )
    if seen.recent:
        now = np.bincount(seen.recent, minlength=len(bounds)) / len(seen.recent)
        now, then = np.maximum(now, 1e-3), np.maximum(usual.shares, 1e-3)
        about = f"The population stability index of the last {RECENT:,} scores against the validation rows'."
        yield GaugeMetricFamily("propsage_score_drift", about, float((now - then) @ np.log(now / then)))
    for name, about, label, found, training in (
        ("unseen_categories", "a value that was rare or absent in training", "column", seen.unseen, usual.unseen),
        ("unknown_keys", "a key that no earlier row had", "link", seen.unknown, usual.unknown),
    ):
        totals = {key: found[key] for key in training}
        live = {key: count / max(seen.bins.total(), 1) for key, count in totals.items()}
        yield _labelled(CounterMetricFamily, name, f"Scored rows with {about}.", label, totals)
        yield _labelled(GaugeMetricFamily, f"{name}_share", f"The share of scored rows with {about}.", label, live)
        yield _labelled(GaugeMetricFamily, f"training_{name}_share", "The same, of validation rows.", label, training)
