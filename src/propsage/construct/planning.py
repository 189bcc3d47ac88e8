"""Which tables are nodes and which are edges, the relations between them, and who takes a time from whom."""

from propsage.layout import Layout, LinkLayout, Relation, TableLayout
from propsage.schema import Schema, TableSchema

# Each attribute of an edge costs a matrix in every layer, so a link table with more than this is a node type.
_MOST_ATTRIBUTES = 3


def plan_layout(schema: Schema, target: str) -> Layout:
    parents = {link.table for table in schema.tables.values() for link in table.links}
    edges = {name for name, table in schema.tables.items() if name not in {*parents, target} and _fits_an_edge(table)}
    names = sorted({*schema.tables, *parents}, key=lambda name: (name in edges, name))
    number = {name: place for place, name in enumerate(names)}
    dating = _inherit_times(schema)
    links = [
        LinkLayout(number[name], link.columns, number[link.table], link.table in dating.get(name, ()))
        for name in names
        if name in schema.tables
        for link in sorted(schema.tables[name].links, key=lambda link: link.columns)
    ]
    relations = []
    for place, link in enumerate(links):
        if names[link.table] in edges:
            (other,) = (end for end in links if end.table == link.table and end is not link)
            relations.append(Relation(place, other.parent, link.parent, upward=True))
        else:
            relations.append(Relation(place, link.parent, link.table, upward=False))
            relations.append(Relation(place, link.table, link.parent, upward=True))
    tables = tuple(TableLayout(name, name in edges, name in dating) for name in names)
    return Layout(tables, tuple(links), tuple(relations), tuple(number[name] for name in dating if dating[name]))


def _fits_an_edge(table: TableSchema) -> bool:
    kinds = [kind for kind in table.columns.values() if kind != "ignore"]
    return len(table.links) == 2 and len(kinds) <= _MOST_ATTRIBUTES and set(kinds) <= {"number", "boolean", "category"}


def _inherit_times(schema: Schema) -> dict[str, set[str]]:
    """Each dated table, parents first, with the tables that it takes its time from; none if it has its own."""
    dated: dict[str, set[str]] = {name: set() for name, table in schema.tables.items() if table.time}
    parents = {name: {link.table for link in schema.tables[name].links} - {name} for name in sorted(schema.tables)}
    waiting: set[str] = set()
    while more := {name for name in parents.keys() - dated - waiting if parents[name] & {*dated, *waiting}}:
        waiting |= more
    while waiting:
        ready = [name for name in sorted(waiting) if parents[name] & dated.keys()]
        name = min(ready, key=lambda name: len(parents[name] & waiting))  # above zero only round a cycle
        dated[name] = parents[name] & dated.keys()
        waiting.remove(name)
    return dated
