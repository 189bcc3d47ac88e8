"""Views and queries that are read under a table's name."""

from dataclasses import replace

from propsage.errors import DataError, nearest
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.databases.table_lists import StandIn
from propsage.tables import match_name


def with_stand_ins(engine: Engine, relations: dict[str, Relation]) -> dict[str, Relation]:
    """The relations by name, with those that the URL defines. Each keeps the declared keys of the table it replaces."""
    replaced = dict(relations)
    for listed, stand_in in engine.address.stand_ins.items():
        name = match_name(listed, relations) or listed
        own = _query(engine, name, stand_in) if stand_in.is_query else _other(engine, relations, stand_in)
        if original := relations.get(name):
            own = replace(own, name=original.name, key=original.key, foreign_keys=original.foreign_keys)
        replaced[name] = own
    return replaced


def _other(engine: Engine, relations: dict[str, Relation], stand_in: StandIn) -> Relation:
    name = match_name(stand_in.text, relations)
    if name is None:
        hint = nearest(stand_in.text, relations)
        raise DataError(f"{engine.address.shown} has no table or view {stand_in.text!r}. {hint}")
    return replace(relations[name], source=engine.table(relations[name].name), ancestors=[])


def _query(engine: Engine, name: str, stand_in: StandIn) -> Relation:
    source = f"({stand_in.text}\n)"  # the query may end with a comment
    try:
        described = engine.describe(f"SELECT * FROM {source} AS t LIMIT 0")
    except engine.errors as error:
        reason = str(error.args[-1]).strip().partition("\n")[0].rstrip(".")
        raise DataError(f"The query for {name} cannot be run in {engine.address.shown}: {reason[:300]}.") from None
    names = [column for column, _ in described]
    for column in names:
        if names.count(column) > 1:
            raise DataError(f"The query for {name} has two columns called {column!r}. Name one otherwise, with AS.")
    return Relation(Name("", name), "view", on_search_path=True, columns=dict(described), source=source)
