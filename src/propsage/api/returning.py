"""How frames and notes go back to a Python caller."""

import inspect
import logging
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from propsage.errors import Note, PropsageWarning

if TYPE_CHECKING:
    import pandas
    import pyarrow

Frame: TypeAlias = "pl.DataFrame | pandas.DataFrame | pyarrow.Table"

_log = logging.getLogger("propsage")


def tell(collected: list[Note], notes: list[Note] | None) -> None:
    """Add to the caller's list of notes or, if there is none, log and warn."""
    if notes is not None:
        notes.extend(dict.fromkeys(collected))
        return
    for note in dict.fromkeys(collected):
        if note.kind in ("guessed", "unmatched"):
            _log.info("%s", note)
        else:
            warn(note)


def warn(note: Note) -> None:
    """Warn at the line that called into this package, however deep the call has gone."""
    depth = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("propsage."):
        frame = frame.f_back
        depth += 1
    warnings.warn(str(note), PropsageWarning, stacklevel=depth)


def like_given(given: Any, frame: pl.DataFrame) -> Frame:
    """The frame, in the library of the first frame that the user gave."""
    libraries = [type(source).__module__.partition(".")[0] for source in _leaves(given)]
    library = next((name for name in libraries if name in ("pandas", "pyarrow", "polars")), "polars")
    return frame.to_pandas() if library == "pandas" else frame.to_arrow() if library == "pyarrow" else frame


def _leaves(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        given = list(given.values())
    return [leaf for part in given for leaf in _leaves(part)] if isinstance(given, list | tuple) else [given]
