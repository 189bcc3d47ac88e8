"""`/metrics`: requests, and what the scored rows are like beside the validation rows of the model's fit."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from propsage.bundle import DriftReference
from propsage.evaluation import DriftWindow, Observed
from propsage.live import Live, Performance, ServedModel, State

RECENT = 5000  # scores that the stability index compares
_SECONDS = 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2, 10
_SMALLEST_SHARE = 1e-3  # or one empty bin would make the stability index infinite


@dataclass
class _Tally:
    """What one model has scored since it was taken up. Each model has its own bins."""

    model: str
    bins: Counter[int] = field(default_factory=Counter)
    recent_bins: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT))
    score_sum: float = 0
    unseen_categories: Counter[str] = field(default_factory=Counter)
    unknown_keys: Counter[str] = field(default_factory=Counter)
    checked: DriftWindow = field(default_factory=DriftWindow)


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        self._lock = threading.Lock()
        self._tally = _Tally("")
        prometheus.ProcessCollector(registry=self._registry)
        requests = prometheus.Histogram(
            "propsage_request_seconds", "Time to answer.", ["path", "status"], buckets=_SECONDS, registry=self._registry
        )
        self._requests = cache(requests.labels)

    def count(self, path: str, status: int, seconds: float) -> None:
        """Count one answered request."""
        self._requests(path, status).observe(seconds)

    def watch(self, model: ServedModel, observed: Observed) -> None:
        """Count some scored rows."""
        bins = np.searchsorted(model.report.usual.bounds, observed.scores).tolist()
        with self._lock:
            self._tally = tally = self._tally_of(model)
            tally.bins.update(bins)
            tally.recent_bins.extend(bins)
            tally.score_sum += float(observed.scores.sum())
            tally.unseen_categories.update(observed.unseen)
            tally.unknown_keys.update(observed.unknown)
            tally.checked.add(observed)

    def export(self, live: Live, waiting: Mapping[str, int]) -> bytes:
        """Every metric, in Prometheus's text format. `waiting` has the length of each queue."""
        state = live.state
        reference = state.model.report.usual
        with self._lock:
            tally = self._tally_of(state.model)
            metrics = [
                *_server_metrics(state, waiting),
                *_score_drift(reference, tally),
                *_value_drift(reference, tally),
                _alarms(state.model, tally.checked),
                *_window_metrics(state, live.performance),
                GaugeMetricFamily("propsage_store_up", "0 while the store cannot be reached.", live.store_is_up),
            ]
        return prometheus.generate_latest(self._registry) + prometheus.generate_latest(Collector(metrics))

    def _tally_of(self, model: ServedModel) -> _Tally:
        return self._tally if self._tally.model == model.id else _Tally(model.id)


@dataclass
class Collector:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _labelled(kind: type, name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = kind(f"propsage_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _server_metrics(state: State, waiting: Mapping[str, int]) -> Iterator[Metric]:
    yield _labelled(GaugeMetricFamily, "model_info", "The model in use.", "model", {state.model.id: 1})
    yield _labelled(GaugeMetricFamily, "waiting_requests", "Let in and not yet answered.", "queue", waiting)
    yield GaugeMetricFamily("propsage_log_position", "How much of the store's log is applied.", state.bookmark.position)
    sizes = {"base": len(state.graph.base), "overlay": len(state.graph.overlaid)}
    yield _labelled(GaugeMetricFamily, "graph_rows", "Rows and bare keys in the graph.", "part", sizes)


def _window_metrics(state: State, performance: Performance | None) -> Iterator[Metric]:
    if performance is None:
        return
    as_of = performance.as_of
    seconds = as_of.replace(tzinfo=UTC).timestamp() if isinstance(as_of, datetime) else as_of
    evaluation = performance.evaluation
    yield GaugeMetricFamily("propsage_window_start", "Of the newest closed window, in Unix seconds or steps.", seconds)
    yield GaugeMetricFamily("propsage_window_labels", "How many labels were made from it.", evaluation.rows)
    for name, about, metrics in (
        ("window_metric", "How the model did on those labels.", evaluation.metrics),
        ("window_baseline_metric", "How the trivial answer did.", evaluation.baseline),
        ("training_metric", "How the model did on the validation rows.", state.model.report.validation.metrics),
    ):
        defined = {metric: value for metric, value in metrics.items() if value is not None}
        yield _labelled(GaugeMetricFamily, name, about, "metric", defined)


def _alarms(model: ServedModel, checked: DriftWindow) -> Metric:
    about = "1 for each column, link or table, or the scores, that fails the drift checks on the latest rows."
    return _labelled(GaugeMetricFamily, "drift_alarm", about, "place", checked.alarms_by_place(model.bundle))


def _score_drift(reference: DriftReference, tally: _Tally) -> Iterator[Metric]:
    bounds = [*map(repr, reference.bounds), "+Inf"]
    counts = np.cumsum([tally.bins[number] for number in range(len(bounds))])
    buckets = list(zip(bounds, counts.tolist(), strict=True))
    yield HistogramMetricFamily("propsage_score", "Scores given by this model.", buckets, tally.score_sum)
    shares = dict(zip(bounds, np.cumsum(reference.shares).tolist(), strict=True))
    yield _labelled(
        GaugeMetricFamily, "training_score_share", "Validation rows that scored this or less.", "le", shares
    )
    if tally.recent_bins:
        recent_shares = np.bincount(tally.recent_bins, minlength=len(bounds)) / len(tally.recent_bins)
        now = np.maximum(recent_shares, _SMALLEST_SHARE)
        then = np.maximum(reference.shares, _SMALLEST_SHARE)
        about = f"The population stability index of the last {RECENT:,} scores against the validation rows'."
        yield GaugeMetricFamily("propsage_score_drift", about, float((now - then) @ np.log(now / then)))


def _value_drift(reference: DriftReference, tally: _Tally) -> Iterator[Metric]:
    scored = max(tally.bins.total(), 1)

    def families(
        name: str, what: str, label: str, counts: Counter[str], usual: Mapping[str, float]
    ) -> Iterator[Metric]:
        totals = {key: counts[key] for key in usual}
        shares = {key: count / scored for key, count in totals.items()}
        yield _labelled(CounterMetricFamily, name, f"Scored rows with {what}.", label, totals)
        yield _labelled(GaugeMetricFamily, f"{name}_share", f"The share of scored rows with {what}.", label, shares)
        yield _labelled(GaugeMetricFamily, f"training_{name}_share", "The same, of validation rows.", label, usual)

    rare = "a value that was rare or absent in training"
    yield from families("unseen_categories", rare, "column", tally.unseen_categories, reference.unseen)
    yield from families("unknown_keys", "a key that no earlier row had", "link", tally.unknown_keys, reference.unknown)
