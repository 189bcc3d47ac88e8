"""The way out: a table of results, written to a file or a database whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from propsage.errors import Note, SettingError, argument
from propsage.schema import Schema
from propsage.sources.databases import is_url, parse_url, redact
from propsage.sources.entries import is_object_url
from propsage.sources.outputs.appending import Appender, Naming, appending
from propsage.sources.outputs.files import FileOutput, check_file
from propsage.sources.outputs.inputs import check_not_an_input
from propsage.sources.outputs.tables import KeyOrigin, Mode, TableOutput, check_table

__all__ = [
    "Appender",
    "KeyOrigin",
    "Naming",
    "Output",
    "appending",
    "check_not_an_input",
    "check_output",
    "write_table",
]

Output = FileOutput | TableOutput


def check_output(
    destination: str | os.PathLike[str],
    *,
    replace: bool = False,
    append: bool = False,
    inputs: object = (),
    schema: Schema | None = None,
) -> Output:
    """Refuse a place that could not or should not be written to, before any work is done.

    A file may be overwritten, and a table only with `replace`; but none that is among the `inputs`, which are paths,
    URLs and frames, as `read` takes them. `schema` is that of the model whose results these are. Its tables count as
    inputs too, and a new table is marked, so that it is never read as data.
    """
    if replace and append:
        raise SettingError(f"Give {argument('replace', True)} or {argument('append', True)}, and not both.")
    if is_object_url(destination):
        raise SettingError(f"{redact(destination)} cannot be written to. Write a file here, and copy it there.")
    if is_url(destination):
        mode: Mode = "append" if append else "replace" if replace else "create"
        output = TableOutput(address=parse_url(str(destination)), mode=mode, marked=schema is not None)
        return check_table(output, inputs, schema or Schema())
    return check_file(destination, inputs, append=append)


def write_table(
    frames: Iterable[pl.DataFrame],
    destination: Output | str | os.PathLike[str],
    notes: list[Note],
    *,
    replace: bool = False,
    keys: Mapping[str, KeyOrigin] | None = None,
) -> int:
    """Write one or more frames to a file in the format that its suffix names, or to a table. Returns their rows.

    What `check_output` returned is not checked again. `keys` says which columns hold keys, so that a database gets
    them in their own type. The notes count any names or values that had to change.
    """
    output = destination if isinstance(destination, Output) else check_output(destination, replace=replace)
    count = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for frame in frames:
            count += frame.height
            yield frame

    if isinstance(output, TableOutput):
        output.write(counted(), keys or {}, notes)
    else:
        output.write(counted(), notes)
    return count
