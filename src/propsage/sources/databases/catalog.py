"""Reading a database's catalog, and turning its declared keys into statements about the schema."""

from dataclasses import dataclass
from typing import Any

from propsage.errors import Note
from propsage.sources.databases.columns import Column
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import ForeignKey, Name, Relation
from propsage.tables import match_name


@dataclass(frozen=True)
class DeclaredKeys:
    """The keys of the tables that are read, by the names that those go by here."""

    keys: dict[str, tuple[str, ...]]
    links: dict[str, dict[tuple[str, ...], str | None]]  # columns, in the order of the parent's key -> that parent


def reflect(engine: Engine) -> dict[Name, Relation]:
    """Every table and view that the catalog shows."""
    relations: dict[Name, Relation] = {}
    for schema, table, kind, on_search_path, column, type_name, declaration, is_readable in engine.column_rows():
        name = Name(schema, table)
        relation = relations.setdefault(name, Relation(name, kind, bool(on_search_path)))
        columns = relation.columns if is_readable else relation.unreadable
        columns[column] = Column.declared(type_name, declaration)
    marked = {Name(*row) for row in engine.marked_rows()}
    for name, relation in relations.items():
        relation.holds_results = name in marked
    _add_keys(relations, engine.key_rows())
    _add_ancestors(relations, engine.inheritance())
    return relations


def _add_keys(relations: dict[Name, Relation], rows: list[Any]) -> None:
    constraints: dict[tuple[Name, object], list[Any]] = {}
    for schema, table, constraint, *part in rows:
        constraints.setdefault((Name(schema, table), constraint), []).append(part)
    for (name, _), parts in constraints.items():
        if name not in relations:
            continue
        columns, parent_schemas, parent_tables, parent_columns = zip(*parts, strict=True)
        if parent_tables[0] is None:
            relations[name].key = columns
        else:
            parent = Name(parent_schemas[0], parent_tables[0])
            relations[name].foreign_keys.append(ForeignKey(columns, parent, tuple(filter(None, parent_columns))))


def _add_ancestors(relations: dict[Name, Relation], inheritance: list[tuple[Name, Name]]) -> None:
    parents: dict[Name, list[Name]] = {}
    for child, parent in inheritance:
        parents.setdefault(child, []).append(parent)
    for relation in relations.values():
        generation = [relation.name]
        while generation := [parent for child in generation for parent in parents.get(child, [])]:
            relation.ancestors += generation


def by_table_name(relations: dict[Name, Relation], schemas: tuple[str, ...]) -> dict[str, Relation]:
    """The relations in these schemas, or in all, by the names that they go by here.

    A name is bare where the database would find it so, or where just one schema is asked for. Others are schema.table.
    """
    named = {}
    for (schema, table), relation in relations.items():
        if not schemas or schema in schemas:
            is_bare = len(schemas) == 1 or relation.on_search_path
            named[table if is_bare else f"{schema}.{table}"] = relation
    return named


def declared_keys(relations: dict[str, Relation], notes: list[Note]) -> DeclaredKeys:
    """The tables' keys and their links to one another. A table with no primary key takes the key that a link names."""
    by_full_name = {".".join(relation.name): name for name, relation in relations.items()}
    keys = {name: relation.key if _all_read(relation.key, relation) else () for name, relation in relations.items()}
    links: dict[str, dict[tuple[str, ...], str | None]] = {name: {} for name in relations}
    for name, relation in relations.items():
        for foreign_key in relation.foreign_keys:
            full_name = match_name(".".join(foreign_key.parent), by_full_name)
            if full_name is None or not _all_read(foreign_key.columns, relation):
                continue
            parent = by_full_name[full_name]
            targets = tuple(match_name(part, relations[parent].columns) or part for part in foreign_key.parent_columns)
            if not keys[parent] and _all_read(targets, relations[parent]):
                keys[parent] = targets
            column_for = dict(zip(targets or keys[parent], foreign_key.columns, strict=False))
            if keys[parent] and column_for.keys() == set(keys[parent]):
                links[name][tuple(column_for[part] for part in keys[parent])] = parent
            else:
                text = f"its link is not followed, as {parent}.{'+'.join(targets)} is not that table's key"
                notes.append(Note("warning", f"{name}.{'+'.join(foreign_key.columns)}", text))
                links[name].setdefault(foreign_key.columns, None)
    return DeclaredKeys(keys, links)


def _all_read(columns: tuple[str, ...], relation: Relation) -> bool:
    return set(columns) <= relation.columns.keys()
