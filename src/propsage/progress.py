"""The callbacks through which a fit reports its progress."""

from dataclasses import dataclass

from propsage.errors import Note


@dataclass(frozen=True)
class Epoch:
    """An epoch's losses, and the headline `metric` with its `score` on the validation rows."""

    number: int
    loss: float
    validation_loss: float
    metric: str
    score: float | None


class Watcher:
    """Receives a fit's progress. This base class ignores it, so a subclass overrides only what it shows."""

    def stage(self, text: str) -> None:
        """A stage of the fit, such as reading, has begun."""

    def say(self, lines: list[str]) -> None:
        """The question as it was understood, before training starts."""

    def warn(self, note: Note) -> None:
        """There is a warning that the user should see before training starts."""

    def step(self, done: float, planned: int) -> None:
        """`done` epochs have run, out of `planned` unless the validation loss improves again."""

    def epoch(self, epoch: Epoch) -> None:
        """An epoch and its validation have ended."""
