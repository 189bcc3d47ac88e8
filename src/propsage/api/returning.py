"""How frames and notes go back to a Python caller."""

import inspect
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from propsage.errors import Note, PropsageWarning
from propsage.sources.frames import column_names, from_frame
from propsage.tables import match_name, match_names
from propsage.values import as_keys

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


def with_index(answers: Any, given: Any, keys: Sequence[str]) -> Frame:
    """Answers that are a pandas frame, each under the index label of the given row that it is about.

    They can then be assigned to that frame's columns. If some answer is about no row of it, they keep their own index.
    """
    if not (_is_pandas(answers) and _is_pandas(given)):
        return answers
    places = _places(answers, given, keys)
    if places is None:
        return answers
    index = given.index[places]
    # To pandas, a name that is both the index's and a column's is ambiguous.
    index = index.set_names([None if name in answers.columns else name for name in index.names])
    return answers.set_axis(index)


def _places(answers: "pandas.DataFrame", given: "pandas.DataFrame", keys: Sequence[str]) -> np.ndarray | None:
    """The given row that each answer is about. Answers begin with its key or, if it has none, its number."""
    if not keys:
        places = answers["row"].to_numpy()
        return places if (places < len(given)).all() else None
    theirs = match_names(keys, column_names(given))
    if len(theirs) < len(keys):
        return None
    levels = [name for name in given.index.names if name is not None and name not in given.columns]
    rows = _as_keys(given.reset_index(levels) if levels else given, [theirs[key] for key in keys])
    asked = _as_keys(answers, list(answers.columns[: len(keys)]))
    if asked.equals(rows):  # even if a key comes twice
        return np.arange(len(rows))
    firsts = rows.to_frame("key").with_row_index().unique("key", keep="first")
    places = asked.to_frame("key").join(firsts, "key", "left", maintain_order="left")["index"]
    return None if places.has_nulls() else places.to_numpy()


def _as_keys(frame: "pandas.DataFrame", columns: list[str]) -> pl.Series:
    return as_keys(from_frame(frame.rename(columns=str)[columns].reset_index(drop=True), "The keys"), columns)


def _is_pandas(frame: Any) -> bool:
    return type(frame).__module__.partition(".")[0] == "pandas"


def table_in(data: Any, name: str) -> Any:
    """What the data gives under a table's name, if it gives just one thing there."""
    parts = data if isinstance(data, list | tuple) else [data]
    given = [
        part[own] for part in parts if isinstance(part, Mapping) and (own := match_name(name, list(map(str, part))))
    ]
    return given[0] if len(given) == 1 else None


def _leaves(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        given = list(given.values())
    return [leaf for part in given for leaf in _leaves(part)] if isinstance(given, list | tuple) else [given]
