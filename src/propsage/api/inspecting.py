"""Reading data and working out its schema, which needs no torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from propsage import discovery, sources
from propsage.schema import Discovery, PartialSchema, read_schema
from propsage.tables import Tables


def read_with_schema(
    data: Any, schema: Any, ignore: str | Sequence[str] = (), target: str | None = None
) -> tuple[Tables, PartialSchema | None]:
    given = None if schema is None else read_schema(schema)
    return sources.read(data, given, ignore=as_list(ignore), target=target), given


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def inspect(
    data: Any, *, schema: Any = None, ignore: str | Sequence[str] = (), time: str | Sequence[str] = ()
) -> Discovery:
    """The tables' keys, links, times and column kinds (`.schema`), with the reasons for each guess (`.notes`)."""
    tables, given = read_with_schema(data, schema, ignore)
    found = discovery.discover(tables, given, ignore=as_list(ignore), times=as_list(time))
    return replace(found, notes=tuple(dict.fromkeys([*tables.notes, *found.notes])))
