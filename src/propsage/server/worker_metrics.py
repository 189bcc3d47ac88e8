"""Lets any of a server's workers answer `/metrics` for all of them. Each sample is labelled with its worker."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families

from propsage.server.metrics import Collector

_PUBLISH_SECONDS = 2.0


class WorkerMetrics:
    """Keeps this worker's metrics in a folder that the workers share, from a thread of its own."""

    def __init__(self, folder: Path, number: int, export: Callable[[], bytes]) -> None:
        self._file = folder / f"{number}.prom"
        self._export = export
        threading.Thread(target=self._publish_for_ever, name="propsage-metrics", daemon=True).start()

    def export(self) -> bytes:
        """This worker's metrics as they are, and the others' as they were a moment ago."""
        texts = {file.stem: file.read_bytes() for file in sorted(self._file.parent.glob("*.prom"))}
        texts[self._file.stem] = self._export()
        merged: dict[str, Metric] = {}
        for worker, text in texts.items():
            for family in text_string_to_metric_families(text.decode()):
                own = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                own.samples += [sample._replace(labels=sample.labels | {"worker": worker}) for sample in family.samples]
        return generate_latest(Collector(list(merged.values())))

    def _publish_for_ever(self) -> None:
        while True:
            with suppress(OSError):  # the others then show older figures
                draft = self._file.with_suffix(".draft")
                draft.write_bytes(self._export())
                draft.replace(self._file)
            time.sleep(_PUBLISH_SECONDS)
