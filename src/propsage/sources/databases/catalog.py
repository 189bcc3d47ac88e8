"""What a database says about itself: its tables and views, and their declared keys."""

from dataclasses import dataclass, field
from itertools import groupby

from propsage.errors import Note
from propsage.schema import PartialTable
from propsage.sources.databases.engine import Engine
from propsage.tables import match_name

Name = tuple[str, str]  # a schema and a table


@dataclass(frozen=True)
class Reference:
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]  # empty where the parent's key is implied


@dataclass
class Relation:
    schema: str
    table: str
    is_view: bool
    columns: dict[str, str] = field(default_factory=dict)  # those that the user may read, with their SQL types
    key: tuple[str, ...] = ()
    references: list[Reference] = field(default_factory=list)


def reflect(engine: Engine) -> dict[str, Relation]:
    """Every table and view, by the name that it goes by here: bare in the home schema, and schema.table in others."""
    found: dict[Name, Relation] = {}
    for schema, table, is_view, column, sql_type in engine.columns():
        relation = found.setdefault((schema, table), Relation(schema, table, bool(is_view)))
        if sql_type is not None:
            relation.columns[column] = sql_type
    for (schema, table, _), group in groupby(engine.catalog(engine.KEYS), key=lambda row: tuple(row[:3])):
        *_, columns, parent_schemas, parents, parent_columns = zip(*group, strict=True)
        if (owner := found.get((schema, table))) is None or not set(columns) <= owner.columns.keys():
            continue
        if parents[0] is None:
            owner.key = columns
        else:
            owner.references.append(
                Reference(columns, (parent_schemas[0], parents[0]), tuple(filter(None, parent_columns)))
            )
    schemas = engine.address.schemas
    home = schemas[0] if len(schemas) == 1 else engine.home
    return {
        table if schema == home else f"{schema}.{table}": relation
        for (schema, table), relation in found.items()
        if not schemas or schema in schemas
    }


def declarations(relations: dict[str, Relation], notes: list[Note]) -> dict[str, PartialTable]:
    """The keys of the tables that are read, and their links to one another."""
    by_full_name = {f"{relation.schema}.{relation.table}": name for name, relation in relations.items()}
    keys = {name: relation.key for name, relation in relations.items()}
    links: dict[str, dict[tuple[str, ...], str | None]] = {name: {} for name in relations}
    for name, relation in relations.items():
        for reference in relation.references:
            if (full_name := match_name(".".join(reference.parent), by_full_name)) is None:
                continue
            parent = by_full_name[full_name]
            targets = tuple(match_name(column, relations[parent].columns) or "" for column in reference.parent_columns)
            key = keys[parent] = keys[parent] or (targets if all(targets) else ())
            own = dict(zip(targets or key, reference.columns, strict=False))
            if key and own.keys() == set(key):
                links[name][tuple(own[column] for column in key)] = parent
            else:
                text = f"its link is not followed, as {parent}.{'+'.join(targets)} is not that table's key"
                notes.append(Note("warning", f"{name}.{'+'.join(reference.columns)}", text))
                links[name].setdefault(reference.columns, None)
    return {name: PartialTable(key=keys[name] or None, links=links[name]) for name in relations}
