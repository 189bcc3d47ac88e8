"""What we tell users: errors that stop a job, and notes on whatever was dropped, coerced or guessed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal


class PropsageError(Exception):
    """A mistake that the user can put right. The command line prints it and exits with status 2."""


class DataError(PropsageError):
    """A file, table, column or value cannot be used."""


class SchemaError(PropsageError):
    """The schema is malformed or does not describe the data."""


class SettingError(PropsageError):
    """A setting or option is unknown or out of range."""


class ModelError(PropsageError):
    """A model folder cannot be read or written."""


class RequestError(DataError):
    """Live rows cannot be used, and none of them was stored. `status` is the HTTP status that says so."""

    def __init__(self, text: str, status: int = 422, **place: str | int) -> None:
        super().__init__(text)
        self.status, self.place = status, place


class StoreError(PropsageError):
    """The store of live rows cannot be opened or written."""


class DriftError(PropsageError):
    """The rows or their scores are unlike those of the fit, and the caller asked to fail on that. The status is 3."""


class StoreUnavailable(StoreError):
    """The store's database cannot be reached for now. A write that meets this may have been stored all the same."""


class PropsageWarning(UserWarning):
    """Something was left out or looks wrong, and the job went on."""


@dataclass(frozen=True)
class Note:
    """One thing that was done to the data, or that the user should know about it."""

    kind: Literal["guessed", "dropped", "coerced", "unmatched", "warning"]
    place: str  # a file, a table or TABLE.COLUMN
    text: str
    count: int | None = None  # rows or values affected

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


_SEVERITY = "warning", "dropped", "coerced", "unmatched", "guessed"
_on_command_line = ContextVar("on_command_line", default=False)
_FLAGS = {"settings": "set"}


@contextmanager
def command_line() -> Iterator[None]:
    """Within this block, `argument` spells the command's flags instead of Python's arguments."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def argument(name: str, value: object = None) -> str:
    """Spell an argument, and perhaps a value for it, as the user would write it: in Python, or as a flag.

    >>> argument("label_delay", "30d")
    'label_delay="30d"'
    >>> with command_line():
    ...     argument("label_delay", "30d"), argument("replace", True)
    ('--label-delay 30d', '--replace')
    """
    if _on_command_line.get():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, dict):
            return " ".join(f"{flag} {key}={item}" for key, item in value.items())
        return flag if value is None or value is True else f"{flag} {value}"
    if value is None:
        return f"{name}="
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value!r}"


def plural(count: int, one: str, many: str | None = None) -> str:
    """A count with its noun, and perhaps a verb that agrees with it.

    >>> plural(1, "row"), plural(1200, "row"), plural(2, "value is", "values are")
    ('1 row', '1,200 rows', '2 values are')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def worst_first(notes: Iterable[Note]) -> list[Note]:
    """Distinct notes: warnings first and guesses last, and within a kind those that touch the most rows first."""
    return sorted(dict.fromkeys(notes), key=lambda note: (_SEVERITY.index(note.kind), -(note.count or 0)))


def nearest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown name.

    >>> nearest("amuont", ["amount", "country"])
    "Did you mean 'amount'?"
    >>> nearest("zzz", ["amount", "country"])
    'The choices are amount, country.'
    """
    by_folded = {choice.casefold(): choice for choice in valid}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    choices = list(by_folded.values())
    if not choices:
        return "There are none to choose from."
    return f"The choices are {', '.join(choices[:12])}{', ...' if len(choices) > 12 else ''}."
