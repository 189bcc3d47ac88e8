"""What a person would call each input. Inputs that have one name make one reason, whichever part of a model reads them.

A name holds no value, so that reasons can be counted. It always has the column's name, or else the table's.
"""

from typing import NamedTuple

from propsage.bundle import Description
from propsage.graph import Layout
from propsage.trees import Source


class Topic(NamedTuple):
    name: str
    table: str
    column: str | None  # as TABLE.COLUMN
    is_one_value: bool = False  # it is of the example's row or a parent's, and not of several rows

    @property
    def place(self) -> str:
        return self.column or self.table


def leads_to_one(layout: Layout, relation: int) -> bool:
    """Whether a relation leads to a parent, or to the version of an entity that is in force."""
    link = layout.links[layout.relations[relation].link]
    return link.history if layout.relations[relation].upward else not link.many


def split_path(layout: Layout, path: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The steps that lead to a single row, and the rest, from the first that leads to several."""
    count = next((at for at, relation in enumerate(path) if not leads_to_one(layout, relation)), len(path))
    return path[:count], path[count:]


class Topics:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._layout = description.layout
        self._dates = {(one.table, one.column) for one in description.encoding.encoders if one.kind == "date"}
        self._links = {(link.table, link.name) for link in self._layout.links if not link.category}
        self._named: dict[tuple[object, ...], Topic] = {}

    def of(self, source: Source) -> Topic:
        key = source.table, source.column, source.path, source.is_age, source.is_relative, source.title
        if key not in self._named:
            self._named[key] = self._topic(self._without_categories(source))
        return self._named[key]

    def _without_categories(self, source: Source) -> Source:
        """Whatever is known of the rows that share a category is put down to that column."""
        for at, relation in enumerate(source.path):
            link = self._layout.links[self._layout.relations[relation].link]
            if link.category:
                return Source(link.table, link.columns[0], source.path[:at])
        return source

    def _topic(self, source: Source) -> Topic:
        table = self._layout.tables[source.table]
        column = source.column and self._description.place_of(source.table, source.column)
        place = column or table.name
        if source.title:
            return Topic(f"{place} in {source.title}" if source.column else source.title, table.name, column)
        to_one, rest = split_path(self._layout, source.path)
        if not rest:
            return self._of_one_row(source)
        link = self._layout.links[self._layout.relations[rest[0]].link]
        reached = link.table if self._layout.relations[rest[0]].upward else link.parent
        which = self._which_rows(to_one, rest[0])
        if len(rest) > 1 or source.table != reached:
            name = f"{column or f'rows of {table.name}'}, reached through {self._layout.tables[reached].name} {which}"
        elif source.column:
            name = f"{place} of rows {which}"
            if source.is_relative:
                name = f"{place}, beside that of rows {which}"
            elif (source.table, source.column) in self._links:
                name = f"the mix of {place} among rows {which}"
        else:
            is_timed = table.dated and self._description.encoding.dated
            name = f"the number {'and timing ' if is_timed else ''}of {table.name} {which}"
        return Topic(name, table.name, column)

    def _of_one_row(self, source: Source) -> Topic:
        """A column of the example's row or of a parent's, the time since that row, or which row it is."""
        description = self._description
        table = self._layout.tables[source.table].name
        schema = description.ingest_plan.schema.tables.get(table)
        column = schema.time if source.is_age and schema else source.column
        if column:
            place = description.place_of(source.table, column)
            is_wait = description.encoding.dated and (source.is_age or (source.table, column) in self._dates)
            name = f"time since {place}" if is_wait else place
            return Topic(name + self._by_which_link(source), table, place, is_one_value=True)
        if source.is_age:
            return Topic(f"time since its row of {table}{self._by_which_link(source)}", table, None)
        if not source.path or self._layout.relations[source.path[-1]].upward:
            return Topic(f"what its row of {table} is linked to", table, None)
        link = self._layout.links[self._layout.relations[source.path[-1]].link]
        return self._of_one_row(Source(link.table, link.name, source.path[:-1]))

    def _by_which_link(self, source: Source) -> str:
        """Empty, unless there could be another row of the table, as where a transfer has two accounts."""
        links = self._layout.links
        followed = [links[self._layout.relations[relation].link] for relation in source.path]
        followed = [link for link in followed if not link.history]
        if len(followed) == 1 and source.table != self._description.table:
            alike = [link for link in links if (link.table, link.parent) == (followed[0].table, followed[0].parent)]
            followed = followed if len(alike) > 1 else []
        return f" of its {' > '.join(link.name for link in followed)}" if followed else ""

    def _which_rows(self, to_one: tuple[int, ...], relation: int) -> str:
        """How the rows that a relation leads to belong to the example, such as "with the same card_id"."""
        layout = self._layout
        link = layout.links[layout.relations[relation].link]
        route = [layout.links[layout.relations[step].link].name for step in to_one]
        holder = f"its {' > '.join(route)}" if route else "it"
        if not layout.relations[relation].upward:
            return f"in its {' > '.join([*route, link.name])}"
        if route[-1:] == [link.name]:
            return f"with the same {link.name}"
        ends = [other.parent for other in layout.links if other.table == link.table]
        if ends.count(link.parent) == 1 or layout.tables[link.table].edges:
            return f"linked to {holder}"
        return f"whose {link.name} is {holder}"
