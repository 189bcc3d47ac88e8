"""A bar with the validation score and the time left; or, where there is no terminal, a line now and then."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from propsage.errors import Note
from propsage.interrupts import raise_if_interrupted
from propsage.progress import Epoch, Watcher
from propsage.report.summary import METRIC_NAMES, spell_metric
from propsage.report.text import printable

_SECONDS_BETWEEN_LINES = 10


class ProgressBar(Watcher):
    """Shows a fit's progress on the standard error, while its `with` block lasts."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=None)
        self._first_step: tuple[float, float] | None = None  # the clock and the epochs done, once compilation is over
        self._stage = ""
        self._score = ""
        self._last_printed = -float(_SECONDS_BETWEEN_LINES)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def stage(self, text: str) -> None:
        raise_if_interrupted()
        self._first_step = None
        self._score = ""
        self._bar.update(self._task, description=text)
        if not self._console.is_terminal and text != self._stage:
            self._console.print(text)
        self._stage = text

    def say(self, lines: list[str]) -> None:
        self._console.print("\n".join(map(printable, lines)))

    def warn(self, note: Note) -> None:
        self._console.print(printable(f"Warning: {note}."), style="yellow")

    def step(self, done: float, planned: int) -> None:
        raise_if_interrupted()
        now = time.monotonic()
        self._first_step = self._first_step or (now, done)
        start_time, start_epochs = self._first_step
        if done == start_epochs:
            return
        seconds_per_epoch = (now - start_time) / (done - start_epochs)
        left = timedelta(seconds=round(seconds_per_epoch * (planned - done)))
        text = f"Epoch {int(done)}{self._score}" + (f", about {left} left" if left else "")
        self._bar.update(self._task, description=text, completed=done, total=planned)
        if not self._console.is_terminal and self._score and now - self._last_printed >= _SECONDS_BETWEEN_LINES:
            self._last_printed = now
            self._console.print(text)

    def epoch(self, epoch: Epoch) -> None:
        self._score = f", validation {METRIC_NAMES[epoch.metric]} {spell_metric(epoch.score)}"
