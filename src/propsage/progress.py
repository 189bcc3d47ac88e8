"""How a fit tells of its progress."""

from dataclasses import dataclass

from propsage.errors import Note


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    validation_loss: float
    metric: str
    score: float | None


class Watcher:
    """Hears how a fit is going. This one ignores it all."""

    def stage(self, text: str) -> None:
        """Something other than an epoch has begun."""

    def warn(self, note: Note) -> None:
        """Something that the user should know before training starts."""

    def step(self, done: float, planned: int) -> None:
        """`done` epochs have run, out of `planned` unless the validation loss improves again."""

    def epoch(self, epoch: Epoch) -> None:
        """An epoch and its validation have ended."""
