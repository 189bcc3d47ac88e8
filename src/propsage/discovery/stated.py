"""What the user and the source have stated, checked against the data and merged. The user has the last word."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from propsage.discovery.draft import Draft
from propsage.errors import DataError, SchemaError, SettingError, nearest
from propsage.schema import NEVER, ByType, LinkTarget, ListOf, PartialSchema, PartialTable
from propsage.tables import Tables, find_column, match_name


def _column(name: str, columns: Collection[str], place: str) -> str:
    if (spelt := match_name(name, columns)) is None:
        hint = (
            "Write null to say that there is none."
            if name.lower() in ("none", "no", "false")
            else nearest(name, columns)
        )
        raise SchemaError(f"{place}: the table has no column {name!r}. {hint}")
    return spelt


def _columns(names: tuple[str, ...], columns: Collection[str], place: str) -> tuple[str, ...]:
    if len(names) == 1 and names[0] not in columns and "+" in names[0]:
        names = tuple(part.strip() for part in names[0].split("+"))
    spelt = tuple(_column(name, columns, place) for name in names)
    if len(set(spelt)) < len(spelt):
        raise SchemaError(f"{place} names a column twice.")
    return spelt


def _link_name(name: str, columns: Collection[str], place: str) -> str:
    """A link by type has that type in brackets."""
    typed = None if name in columns else re.fullmatch(r"(.+?)(\[.+\])", name)
    if typed:
        return _column(typed[1], columns, place) + typed[2]
    return "+".join(_columns((name,), columns, place))


def _link_target(target: LinkTarget, columns: Collection[str], tables: Collection[str], place: str) -> LinkTarget:
    def table(name: str) -> str:
        return match_name(name, tables) or name

    if isinstance(target, ByType):
        return ByType(
            _column(target.column, columns, place), tuple((kind, table(name)) for kind, name in target.tables)
        )
    return ListOf(table(target.table)) if isinstance(target, ListOf) else table(target)


def _known_from(date: str | None, columns: Collection[str], place: str) -> str | None:
    return date if date is None or date == NEVER else _column(date, columns, place)


def _resolved(table: PartialTable, columns: Collection[str], tables: Collection[str], place: str) -> PartialTable:
    """The same statements, in the data's own spelling of each name."""
    kinds = {name: kind for name, kind in table.columns.items() if kind != "ignore" or match_name(name, columns)}
    absent = table.columns.keys() - kinds.keys()
    for name in absent:
        if (hint := nearest(name, set(columns) - kinds.keys())).startswith("Did"):
            raise SchemaError(f"{place}.columns: the table has no column {name!r}. {hint}")
    resolved = replace(
        table,
        key=table.key and _columns(table.key, columns, f"{place}.key"),
        time=table.time and _columns(table.time, columns, f"{place}.time"),
        links={
            _columns(names, columns, f"{place}.links"): other and _link_target(other, columns, tables, f"{place}.links")
            for names, other in table.links.items()
        },
        columns={_column(name, columns, f"{place}.columns"): kind for name, kind in kinds.items()},
        formats={
            _column(name, columns, f"{place}.formats"): fmt for name, fmt in table.formats.items() if name not in absent
        },
        arrival=table.arrival and _column(table.arrival, columns, f"{place}.arrival"),
        known={
            "+".join(_columns((name,), columns, f"{place}.known")): _known_from(date, columns, f"{place}.known.{name}")
            for name, date in table.known.items()
        },
        late_links=table.late_links
        and tuple(_link_name(name, columns, f"{place}.late_links") for name in table.late_links),
        with_parent=table.with_parent
        and tuple(_link_name(name, columns, f"{place}.with_parent") for name in table.with_parent),
        history=table.history and _link_name(table.history, columns, f"{place}.history"),
    )
    for date in filter(None, (resolved.arrival, *resolved.known.values())):
        if resolved.columns.get(date, "date") not in ("date", "ignore"):
            raise SchemaError(f"{place}: {date!r} says when something is known, so its kind must be date.")
    if both := sorted(name for name in _structure(resolved) if resolved.columns.get(name, "ignore") != "ignore"):
        if both != list(resolved.time or ())[:1] or resolved.columns[both[0]] != "date":
            raise SchemaError(f"{place}: {both[0]!r} is under columns, and also the key, the time or a link. Keep one.")
        del resolved.columns[both[0]]
    return resolved


def _structure(table: PartialTable) -> set[str]:
    linked = (name for names, other in table.links.items() if other for name in names)
    return {*(table.key or ()), *(table.time or ())[:1], *linked}


def without_roles(table: PartialTable, names: Collection[str]) -> PartialTable:
    """The statements that do not make any of these columns a key, a time or a link."""
    return replace(
        table,
        key=None if set(table.key or ()) & set(names) else table.key,
        time=None if set(table.time or ()) & set(names) else table.time,
        arrival=None if table.arrival in names else table.arrival,
        links={columns: other for columns, other in table.links.items() if not set(columns) & set(names)},
    )


def _over(user: PartialTable, source: PartialTable) -> PartialTable:
    source = without_roles(source, user.columns)
    return replace(
        user,
        collation=user.collation or (source.collation if user.key in (None, source.key) else None),
        key=source.key if user.key is None else user.key,
        time=source.time if user.time is None else user.time,
        links=source.links | user.links,
        columns={name: kind for name, kind in source.columns.items() if name not in _structure(user)} | user.columns,
        formats=source.formats | user.formats,
    )


def user_statements(
    tables: Tables, given: PartialSchema, ignore: Sequence[str], times: Sequence[str], keep: Sequence[str]
) -> dict[str, PartialTable]:
    """The schema file with the options applied over it, for each table that is in use."""
    stated = {name: PartialTable() for name in tables.frames}
    for name, table in given.tables.items():
        spelt = match_name(name, tables.frames)
        if spelt is None and not table.ignored:
            raise SchemaError(f"{given.origin}: the data has no table {name!r}. {nearest(name, tables.frames)}")
        if spelt is not None:
            stated[spelt] = _resolved(
                table, tables.frames[spelt].columns, tables.frames, f"{given.origin}: tables.{name}"
            )
    for place in keep:
        with suppress(DataError):  # it may name a predicate that rules will add
            name, column = find_column(tables, place)
            kinds = {other: kind for other, kind in stated[name].columns.items() if (other, kind) != (column, "ignore")}
            stated[name] = replace(stated[name], columns=kinds, known=stated[name].known | {column: None})
    timed: dict[str, str] = {}
    for place in times:
        name, column = find_column(tables, place)
        if timed.setdefault(name, column) != column:
            raise SettingError(f"{name} is given two times, {timed[name]} and {column}. A table has one.")
        kinds = {other: kind for other, kind in stated[name].columns.items() if other != column}
        stated[name] = replace(stated[name], time=(column,), columns=kinds)
    for place in ignore:
        if (whole := match_name(place, tables.frames)) is not None and (place in tables.frames or "." not in place):
            stated[whole] = PartialTable(ignored=True)
        else:
            name, column = find_column(tables, place)
            stated[name] = replace(stated[name], columns=stated[name].columns | {column: "ignore"})
    return {
        name: without_roles(table, [column for column, kind in table.columns.items() if kind == "ignore"])
        for name, table in stated.items()
        if not table.ignored
    }


def with_declared(user: dict[str, PartialTable], tables: Tables) -> dict[str, PartialTable]:
    return {name: _over(table, tables.declared.get(name, PartialTable())) for name, table in user.items()}


def singled_out(user: PartialTable, columns: Collection[str]) -> set[str]:
    """The columns to which a partial schema gives a kind. Listing a whole table singles out none."""
    listed = {*user.columns, *_structure(user), *user.known, user.arrival}
    is_whole = user.key is not None and len(set(columns) - listed) <= len(columns) // 10
    return set() if is_whole else set(user.columns)


def check_timing(draft: Draft) -> None:
    """Refuse statements about when values are known that the table's time and links cannot bear."""
    stated = draft.stated
    links = [link.name for link in draft.all_links]
    ignored = [name for name, kind in stated.columns.items() if kind == "ignore"]
    named = {"late_links": stated.late_links, "with_parent": stated.with_parent, "history": [stated.history]}
    for entry, link_names in named.items():
        for name in filter(None, link_names or ()):
            if name not in links and name not in ignored:
                raise SchemaError(f"tables.{draft.name}.{entry}: {name!r} is not a link. {nearest(name, links)}")
    for entry, value in (("arrival", stated.arrival), ("period", stated.period), ("history", stated.history)):
        if value and draft.time is None:
            raise SchemaError(f"tables.{draft.name}.{entry} needs the table to have a time. State its `time` too.")
    for name, date in stated.known.items():
        if date and (name in (*draft.key, draft.time) or date in (*draft.key, draft.time, stated.arrival, *links)):
            raise SchemaError(
                f"tables.{draft.name}.known.{name}: a column or link is known from another date column, and neither "
                "may be the key or the time. To delay a whole row, state its `arrival`."
            )
