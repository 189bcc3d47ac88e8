"""The schema file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml

from propsage.errors import SchemaError, nearest
from propsage.schema.records import FORMATS, Kind, PartialSchema, PartialTable, Schema, TableSchema
from propsage.schema.saving import replacing

MAX_BYTES = 16 * 2**20
_FIELDS = ("key", "time", "links", "columns", "formats")
_HEADER = f"""\
# Edit freely: whatever is left out is inferred. `key: null` and `time: null` say that there is none.
# Kinds of column: {", ".join(get_args(Kind))}.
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
    if isinstance(value, str) and "%" in value:
        return value
    return _choice(value, FORMATS, place, "a format, or a date pattern such as %d/%m/%Y")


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
    if time and len(time) > 1:
        raise SchemaError(f"{place}.time should be one column, not {len(time)}.")
    return PartialTable(
        key=_names(stated["key"], f"{place}.key") if "key" in stated else None,
        time=time,
        links={
            _names(columns, f"{place}.links"): None if table is None else _name(table, f"{place}.links.{columns}")
            for columns, table in links.items()
        },
        columns=kinds,
        formats={str(column): _format(fmt, f"{place}.formats.{column}") for column, fmt in formats.items()},
    )


def _plain(table: TableSchema) -> dict[str, Any]:
    optional = {
        "links": {link.name: link.table for link in table.links},
        "columns": dict(table.columns),
        "formats": dict(table.formats),
    }
    key = list(table.key) if len(table.key) > 1 else next(iter(table.key), None)
    return {"key": key, "time": table.time} | {name: entries for name, entries in optional.items() if entries}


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
        origin, document = str(source), _load(Path(source))
    else:
        origin, document = "The schema", _document(source) if isinstance(source, Schema) else source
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
