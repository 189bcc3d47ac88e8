"""The schema file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml

from propsage.errors import SchemaError, nearest
from propsage.schema.records import (
    FORMATS,
    NEVER,
    TIMING_ENTRIES,
    ByType,
    Collation,
    Kind,
    LinkTarget,
    ListOf,
    PartialSchema,
    PartialTable,
    Period,
    Schema,
    TableSchema,
    join_format,
    split_format,
)
from propsage.schema.saving import replacing

MAX_BYTES = 16 * 2**20
_FIELDS = ("key", "time", "links", "columns", "formats", "encoding", "collation", *TIMING_ENTRIES)
_HEADER = f"""\
# Edit freely: whatever is left out is inferred. null says that there is none, as in `time: null`.
# Kinds of column: {", ".join(get_args(Kind))}.
# Under `known`, a column is empty until the date column beside it, or is {NEVER} read, or with null is always read.
"""


class _Loader(yaml.SafeLoader):
    """Reads every name as text, so that columns called `no` or `2024` keep their names, and refuses repeats."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for name, _ in node.value:
            if isinstance(name, yaml.ScalarNode):
                if name.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{name.value!r} is given twice", problem_mark=name.start_mark)
                seen.add(name.value)
                name.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(?:~|null|Null|NULL|)$"), ["~", "n", "N", ""])


def _load(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SchemaError(f"{path} is over {MAX_BYTES >> 20} MB, which is too large for a schema.")
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise SchemaError(f"The schema {path} cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SchemaError(f"{path}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise SchemaError(f"{path} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    except RecursionError:
        raise SchemaError(f"{path} is nested too deeply to be a schema.") from None


def _entries(value: object, place: str, example: str, valid: Sequence[str] | None = None) -> dict[Any, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise SchemaError(f"{place} should be names with values, such as {example}.")
    if valid is None:
        return dict(value)
    return {_choice(name, valid, place, "an entry"): entry for name, entry in value.items()}


def _choice(value: object, valid: Sequence[str], place: str, what: str) -> str:
    text = _name(value, place)
    for choice in valid:
        if choice.casefold() == text.casefold():
            return choice
    raise SchemaError(f"{place}: {text!r} is not {what}. {nearest(text, valid)}")


def _name(value: object, place: str) -> str:
    if not isinstance(value, str):
        raise SchemaError(f"{place} should be one name.")
    return value


def _names(value: object, place: str) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(_name(name, place) for name in value) if isinstance(value, list | tuple) else (_name(value, place),)


def _format(value: object, place: str) -> str:
    try:
        parts = split_format(_name(value, place))
    except ValueError:
        raise SchemaError(f"{place}: {value!r} does not end in a real date, such as 1971-01-01.") from None
    if parts.spelling is None or "%" in parts.spelling:
        return join_format(parts)
    spelling = _choice(parts.spelling, FORMATS, place, "a format, or a date pattern such as %d/%m/%Y")
    return join_format(parts._replace(spelling=spelling))


def _timing(stated: dict[str, Any], place: str) -> dict[str, Any]:
    """The fields of a `PartialTable` that say when values were known."""
    given = {entry: stated[entry] for entry in TIMING_ENTRIES if stated.get(entry) is not None}
    timing: dict[str, Any] = {
        "declined": tuple(entry for entry in TIMING_ENTRIES if stated.get(entry, "") in (None, []))
    }
    for entry, value in given.items():
        if entry == "period":
            timing[entry] = _choice(value, get_args(Period), f"{place}.period", "a period")
        elif entry == "known":
            dates = _entries(value, f"{place}.known", "{verdict: resolved_at}")
            timing[entry] = {
                str(column): None if date is None else _name(date, f"{place}.known.{column}")
                for column, date in dates.items()
            }
        elif entry in ("late_links", "with_parent"):
            timing[entry] = _names(value, f"{place}.{entry}")
        else:
            timing[entry] = _name(value, f"{place}.{entry}")
    return timing


def _link_target(value: object, place: str) -> LinkTarget | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and len(value) == 1:
        return ListOf(_name(value[0], place))
    if isinstance(value, Mapping) and len(value) == 1:
        ((column, tables),) = value.items()
        if isinstance(tables, Mapping) and tables:
            types = tuple((str(kind), _name(table, f"{place}.{column}.{kind}")) for kind, table in tables.items())
            return ByType(str(column), types)
    raise SchemaError(
        f"{place} should be a table, such as users; a list of one, such as [users]; or a column with the table for "
        "each of its values, such as {owner_type: {Post: posts, Photo: photos}}."
    )


def _table(value: object, place: str) -> PartialTable:
    if value == "ignore":
        return PartialTable(ignored=True)
    stated = _entries(value, place, "{key: payment_id}, or the word ignore", _FIELDS)
    links = _entries(stated.get("links"), f"{place}.links", "{user_id: users}")
    kinds: dict[str, Any] = {
        str(column): _choice(kind, get_args(Kind), f"{place}.columns.{column}", "a kind of column")
        for column, kind in _entries(stated.get("columns"), f"{place}.columns", "{amount: number}").items()
    }
    formats = _entries(stated.get("formats"), f"{place}.formats", "{paid_on: day first}")
    time = _names(stated["time"], f"{place}.time") if "time" in stated else None
    if time and len(time) > 3:
        raise SchemaError(f"{place}.time should be one column, or a year, a month and a day, and not {len(time)}.")
    collation: Any = stated.get("collation")
    if collation is not None:
        collation = _choice(collation, get_args(Collation), f"{place}.collation", "a collation")
    return PartialTable(
        key=_names(stated["key"], f"{place}.key") if "key" in stated else None,
        time=time,
        links={
            _names(columns, f"{place}.links"): _link_target(table, f"{place}.links.{columns}")
            for columns, table in links.items()
        },
        columns=kinds,
        formats={str(column): _format(fmt, f"{place}.formats.{column}") for column, fmt in formats.items()},
        encoding=stated.get("encoding") and _name(stated["encoding"], f"{place}.encoding"),
        collation=collation,
        **_timing(stated, place),
    )


def _plain_links(table: TableSchema) -> dict[str, Any]:
    links: dict[str, Any] = {}
    for link in table.links:
        if link.when:
            links.setdefault(link.column_name, {link.when.column: {}})[link.when.column][link.when.value] = link.table
        else:
            links[link.name] = [link.table] if link.many else link.table
    return links


def _plain(table: TableSchema) -> dict[str, Any]:
    optional = {
        "links": _plain_links(table),
        "columns": table.columns | table.never,
        "formats": dict(table.formats),
        "encoding": table.encoding,
        "collation": None if table.collation == "exact" else table.collation,
        "arrival": table.arrival,
        "period": table.period,
        "history": table.history,
        "known": table.known | dict.fromkeys(table.never, NEVER) | dict.fromkeys(table.kept),
        "late_links": list(table.late_links),
        "with_parent": list(table.with_parent),
    }
    key = list(table.key) if len(table.key) > 1 else next(iter(table.key), None)
    written = {entry: value or None for entry, value in optional.items() if value or entry in table.declined}
    return {"key": key, "time": [table.time, *table.time_parts] if table.time_parts else table.time} | written


def _document(schema: Schema) -> dict[str, Any]:
    return {"tables": {name: _plain(table) for name, table in schema.tables.items()}}


def read_schema(source: str | os.PathLike[str] | Mapping[str, Any] | Schema | PartialSchema) -> PartialSchema:
    """What a YAML file, or a mapping of the same shape, states. Discovery checks its names against the data.

    >>> read_schema({"tables": {"lines": {"key": ["order_id", "line"]}}}).tables["lines"].key
    ('order_id', 'line')
    """
    if isinstance(source, PartialSchema):
        return source
    if isinstance(source, str | os.PathLike):
        origin = str(source)
        document = _load(Path(source))
    else:
        origin = "The schema"
        document = _document(source) if isinstance(source, Schema) else source
    top = _entries(document, origin, "tables: {payments: {key: payment_id}}", ["tables"])
    tables = _entries(top.get("tables"), f"{origin}: tables", "{payments: {key: payment_id}}")
    return PartialSchema(
        {str(name): _table(table, f"{origin}: tables.{name}") for name, table in tables.items()}, origin
    )


def schema_text(schema: Schema) -> str:
    return _HEADER + yaml.safe_dump(_document(schema), sort_keys=False, allow_unicode=True)


def write_schema(schema: Schema, path: str | os.PathLike[str]) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(schema_text(schema), encoding="utf-8")
