"""Which of a database's tables and columns are read."""

from dataclasses import replace

from propsage.errors import DataError, Note, nearest
from propsage.schema import Schema, TableSchema
from propsage.sources.databases.address import Address
from propsage.sources.databases.catalog import by_table_name
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.databases.stand_ins import with_stand_ins
from propsage.sources.databases.table_lists import THE_REST
from propsage.sources.marks import RESULTS, has_columns_of_scores
from propsage.sources.request import Request
from propsage.tables import match_names

HEAD_TABLE = "propsage_head"  # which marks a schema as a store of live rows

_UNREADABLE = "not readable by this user"


def lock_tables(engine: Engine, catalog: dict[Name, Relation], request: Request) -> dict[str, Relation]:
    """The tables to read, locked, with the columns that can be read. What is left out is noted."""
    address = engine.address
    relations = with_stand_ins(engine, by_table_name(catalog, address.schemas))
    if not relations:
        where = f" in the schema {', '.join(address.schemas)}" if address.schemas else ""
        raise DataError(f"{address.shown} has no tables{where}.")
    chosen, skipped = _choose(relations, address, request)
    request.notes.extend(engine.lock(list(chosen.values())))
    readable = {}
    for name, relation in chosen.items():
        if refusal := engine.refusal(_trial(engine, relation, ["1"])):
            skipped.setdefault(f"not readable ({refusal})", []).append(name)
        else:
            readable[name] = _with_readable_columns(engine, relation, name, request.notes)
    for reason, names in skipped.items():
        request.notes.append(Note("dropped", address.shown, f"{reason}: {', '.join(names)}", len(names)))
    if not readable:
        reasons = "; ".join(f"{reason}: {', '.join(names)}" for reason, names in skipped.items())
        raise DataError(f"{address.shown} has no table to read. These are {reasons}.")
    return readable


def _choose(
    relations: dict[str, Relation], address: Address, request: Request
) -> tuple[dict[str, Relation], dict[str, list[str]]]:
    """The tables that are wanted, and the others' names under each reason for leaving them out."""
    listed = match_names(address.tables, relations)
    takes_rest = not address.tables or THE_REST in address.tables
    standing_in = match_names([one.text for one in address.stand_ins.values() if not one.is_query], relations)
    for name in address.tables:
        if name not in listed and name != THE_REST:
            raise DataError(f"{address.shown} has no table or view {name!r}. {nearest(name, relations)}")
    readable = {relation.name for relation in relations.values() if relation.columns}
    chosen: dict[str, Relation] = {}
    skipped: dict[str, list[str]] = {}
    stores = {schema for schema, table in (relation.name for relation in relations.values()) if table == HEAD_TABLE}
    for name, relation in relations.items():
        is_listed = name in listed.values()
        if not is_listed and (not takes_rest or name in standing_in.values()):
            continue
        is_named = is_listed or request.names(name)
        is_asked_for = is_listed or request.alias is not None or request.is_target(name)
        if not is_listed and (schema := relation.name[0]) in stores:
            reason = f"a store of live rows, which is read if you also give this URL with ?schema={schema}"
            skipped.setdefault(reason, []).append(name)
        elif not is_asked_for and (
            relation.holds_results or (not is_named and has_columns_of_scores(relation.columns))
        ):
            if is_named or not isinstance(request.schema, Schema):  # a model passes over its own scores every night
                skipped.setdefault(RESULTS, []).append(name)
        elif not is_named and readable.intersection(relation.ancestors):
            if relation.kind != "partition":
                skipped.setdefault("child tables, whose rows are read as their parent's", []).append(name)
        elif not is_named and relation.kind == "view":
            skipped.setdefault("views, which are read only when named", []).append(name)
        elif not is_listed and not request.wants(name):
            skipped.setdefault("not in use", []).append(name)
        elif not relation.columns:
            skipped.setdefault(_UNREADABLE, []).append(name)
        else:
            chosen[name] = relation
    return chosen, skipped


def _trial(engine: Engine, relation: Relation, expressions: list[str]) -> str:
    return f"SELECT {', '.join(expressions)} FROM {engine.source(relation)} AS t LIMIT 0"


def _with_readable_columns(engine: Engine, relation: Relation, name: str, notes: list[Note]) -> Relation:
    readable = dict(relation.columns)
    unreadable = dict(relation.unreadable)
    if engine.refusal(_trial(engine, relation, [engine.quote(column) for column in relation.columns])):
        for column in relation.columns:
            if engine.refusal(_trial(engine, relation, [engine.quote(column)])):
                unreadable[column] = readable.pop(column)
    if unreadable:
        notes.append(Note("dropped", name, f"columns that are {_UNREADABLE}: {', '.join(unreadable)}", len(unreadable)))
    return replace(relation, columns=readable, unreadable=unreadable)


def columns_in_use(relation: Relation, name: str, request: Request) -> list[str]:
    if isinstance(stated := request.stated(name), TableSchema):
        used = set(match_names(stated.used, relation.columns).values())
        return [column for column in relation.columns if column in used] or list(relation.columns)[:1]
    return [column for column in relation.columns if not request.skips(name, column)]


def read_elsewhere(relation: Relation, chosen: dict[str, Relation], catalog: dict[Name, Relation]) -> list[Name]:
    """A table's descendants whose rows belong to another chosen table: the nearest one, so that each is read once."""
    if relation.source is not None:
        return []
    names = {other.name for other in chosen.values()}
    descendants = [other for other in catalog.values() if relation.name in other.ancestors]
    return [
        descendant.name
        for descendant in descendants
        if next(name for name in [descendant.name, *descendant.ancestors] if name in names) != relation.name
    ]
