"""Which tables are nodes and which are edges, the relations between them, and who takes a time from whom."""

from collections import Counter
from collections.abc import Collection

from propsage.arrays.digests import table_salt
from propsage.graph.layout import Layout, LinkLayout, Relation, TableLayout
from propsage.schema import Link, Schema, TableSchema

# Each attribute of an edge costs a matrix in every layer, so a link table with more than this is a node type.
_MOST_ATTRIBUTES = 3


def plan_layout(schema: Schema, nodes: Collection[str] = (), categories: Collection[tuple[str, str]] = ()) -> Layout:
    """The layout of a schema's graph.

    `nodes` names tables whose rows must be nodes, even if they could be edges. `categories` names, by table and
    column, categories whose values are to be entities as well.
    """
    as_links = {(name, column): Link(columns=(column,), table=f"{name}.{column} values") for name, column in categories}
    parents = {link.table for table in schema.tables.values() for link in table.links}
    parents |= {link.table for link in as_links.values()}
    edges = {name for name, table in schema.tables.items() if name not in {*parents, *nodes} and _fits_an_edge(table)}
    names = sorted({*schema.tables, *parents}, key=lambda name: (name in edges, name))
    numbers = {name: number for number, name in enumerate(names)}
    salts = Counter(map(table_salt, names))  # two tables whose names differ only in spelling must not share one
    dating = dated_tables(schema)
    tables = []
    links = []
    for name in names:
        table = schema.tables.get(name, TableSchema())
        tables.append(
            TableLayout(
                name=name,
                salt=table_salt(name, exact=salts[table_salt(name)] > 1),
                collation=table.collation,
                edges=name in edges,
                dated=name in dating,
                period=table.period,
            )
        )
        for link in sorted(table.links, key=lambda link: (link.columns, link.name)):
            dates = link in dating.get(name, ())
            links.append(
                LinkLayout(
                    table=numbers[name],
                    columns=link.columns,
                    parent=numbers[link.table],
                    dates=dates,
                    with_parent=dates or link.name in table.with_parent,
                    late=table.is_late(link, dating),
                    history=link.name == table.history,
                    many=link.many,
                    when=link.when,
                )
            )
        links += [
            LinkLayout(table=numbers[name], columns=link.columns, parent=numbers[link.table], category=True)
            for (owner, _), link in sorted(as_links.items())
            if owner == name
        ]
    return Layout(
        tables=tuple(tables),
        links=tuple(links),
        relations=_relations(tables, links),
        dating_order=tuple(numbers[name] for name in dating if dating[name]),
    )


def _fits_an_edge(table: TableSchema) -> bool:
    kinds = [kind for kind in table.columns.values() if kind != "ignore"]
    is_simple = len(kinds) <= _MOST_ATTRIBUTES and set(kinds) <= {"number", "boolean", "category"}
    has_two_ends = len(table.links) == 2 and not any(link.many or link.when for link in table.links)
    return is_simple and has_two_ends and not table.history and not table.late_links


def _relations(tables: list[TableLayout], links: list[LinkLayout]) -> tuple[Relation, ...]:
    relations = []
    for number, link in enumerate(links):
        if tables[link.table].edges:
            (other,) = (end for end in links if end.table == link.table and end is not link)
            relations.append(Relation(link=number, source=other.parent, target=link.parent, upward=True))
        else:
            relations.append(Relation(link=number, source=link.parent, target=link.table, upward=False))
            relations.append(Relation(link=number, source=link.table, target=link.parent, upward=True))
    return tuple(relations)


def _may_give_a_time(link: Link, table: TableSchema) -> bool:
    """A list, or a link that is filled in later, says nothing of when its row was made."""
    return not link.many and link.name not in table.late_links and link.column_name not in table.known


def dated_tables(schema: Schema) -> dict[str, tuple[Link, ...]]:
    """Each table whose rows have times, parents first, with the links that it inherits them by; none if its own."""
    candidates = {
        name: [link for link in table.links if link.table != name and _may_give_a_time(link, table)]
        for name, table in sorted(schema.tables.items())
    }
    parents = {name: {link.table for link in links} for name, links in candidates.items()}
    dated: dict[str, tuple[Link, ...]] = {name: () for name, table in schema.tables.items() if table.time}
    waiting: set[str] = set()
    while more := {name for name in parents.keys() - dated - waiting if parents[name] & {*dated, *waiting}}:
        waiting |= more
    while waiting:
        ready = [name for name in sorted(waiting) if parents[name] & dated.keys()]
        name = min(ready, key=lambda name: len(parents[name] & waiting))  # above zero only round a cycle
        dated[name] = tuple(link for link in candidates[name] if link.table in dated)
        waiting.remove(name)
    return dated
