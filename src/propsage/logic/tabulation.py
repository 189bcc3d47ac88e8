"""Replays a mapping on ground facts, which gives ordinary tables and their schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from propsage.errors import Note
from propsage.logic.constants import as_numbers
from propsage.logic.engine import positions
from propsage.logic.mapping import Mapping, Placement, count_untied
from propsage.logic.relations import Relation
from propsage.schema import Kind, Link, Schema, TableSchema

KEY = "constant"


@dataclass(frozen=True, eq=False)
class Tabulated:
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    tables: dict[str, TableSchema] = field(default_factory=dict)
    origins: dict[tuple[str, str], str] = field(default_factory=dict)  # a table's column or link -> its relation

    @property
    def schema(self) -> Schema:
        return Schema(tables=self.tables)


def tabulate(mapping: Mapping, relations: Sequence[Relation], examples: pl.DataFrame, notes: list[Note]) -> Tabulated:
    """`examples` has the target's arguments. Their constants get rows even if no fact mentions them."""
    given = {relation.name: relation.rows for relation in relations}
    rows = {
        placement.name: given.get(
            placement.name, pl.DataFrame(schema=dict.fromkeys(positions(len(placement.arguments)), pl.String))
        )
        for placement in mapping.placements
    }
    found = Tabulated()
    for name in mapping.sorts:
        _add_things(found, name, mapping, rows, examples)
    for placement in mapping.placements:
        own = rows[placement.name]
        values = pl.DataFrame(list(_values(placement, own, notes)))
        _add_columns(found, placement, own, values, notes)
        if placement.has_table:
            _add_table(found, placement, own, values)
        if (shortcut := placement.shortcut) and (count := count_untied(shortcut, own, rows[shortcut.relation])):
            text = f"{count:,} facts lose argument {shortcut.index + 1}, which {shortcut.relation} gave in training"
            notes.append(Note("dropped", placement.name, text, count))
    return found


def mentioned(name: str, mapping: Mapping, rows: dict[str, pl.DataFrame]) -> list[pl.Series]:
    """The columns of facts that hold constants of a type."""
    return [
        rows[placement.name][:, index]
        for placement in mapping.placements
        for index in placement.things
        if placement.arguments[index].type == name and placement.name in rows
    ]


def _add_things(
    found: Tabulated, name: str, mapping: Mapping, rows: dict[str, pl.DataFrame], examples: pl.DataFrame
) -> None:
    asked = [examples[:, index] for index, kind in enumerate(mapping.target) if kind == name]
    constants = pl.concat([*mentioned(name, mapping, rows), *asked]).unique().sort()
    frame, sort = pl.DataFrame({KEY: spell_keys(constants)}), mapping.sorts[name]
    kinds: dict[str, Kind] = {}
    if sort.names:  # not a category, as a value that one row alone has would count as unknown
        which = pl.concat_list((pl.lit(constants) == known).cast(pl.Float64) for known in sort.names)
        frame, kinds["name"] = frame.with_columns(name=which), "vector"
    if sort.measured:
        frame, kinds["value"] = frame.with_columns(value=as_numbers(constants)), "number"
    found.frames[name], found.tables[name] = frame, TableSchema(key=(KEY,), columns=kinds)


def spell_keys(constants: pl.Series) -> pl.Series:
    """Tables read the keys 12 and 12.0 as one, and Prolog does not."""
    return constants.str.replace(r"^(-?\d+\.0)$", "${1}e0")


def _values(placement: Placement, rows: pl.DataFrame, notes: list[Note]) -> Iterator[pl.Series]:
    for index, argument in enumerate(placement.arguments):
        constants, name = rows[:, index], f"{placement.name}[{index + 1}]"
        if argument.number:
            numbers = as_numbers(constants)
            if count := numbers.null_count():
                notes.append(
                    Note("coerced", name, f"{count:,} values are not finite numbers, and count as empty", count)
                )
            yield numbers.alias(name)
        if argument.category:  # the prefix keeps a constant such as null from being read as no value
            yield (":" + constants).alias(f"{name} name")


def _add_columns(
    found: Tabulated, placement: Placement, rows: pl.DataFrame, values: pl.DataFrame, notes: list[Note]
) -> None:
    """A host gets every value. With no host, the first thing gets the set of names that its facts hold."""
    index = placement.things[0] if placement.host is None else placement.host
    table, keys = placement.arguments[index].type or "", spell_keys(rows[:, index]).alias(KEY)
    names = [name for name, dtype in values.schema.items() if dtype == pl.String]
    names = [name for name in names if name != f"{placement.name}[{index + 1}] name"]
    numbers = [name for name, dtype in values.schema.items() if dtype != pl.String and placement.host is not None]
    kinds: dict[str, Kind] = {**dict.fromkeys(numbers, "number"), **dict.fromkeys(names, "list")}
    if len(placement.arguments) == 1:
        kinds = {placement.name: "boolean"}
        frame = found.frames[table].with_columns(pl.col(KEY).is_in(keys.implode()).alias(placement.name))
    elif kinds:
        merged = [*(pl.col(name).sort().mean() for name in numbers), *(pl.col(name).unique().sort() for name in names)]
        columns = pl.DataFrame([keys, *values]).group_by(KEY).agg(merged)
        if numbers and (count := len(keys) - columns.height):
            text = f"{count:,} facts give a second value where training saw one for each {table}, so the mean is used"
            notes.append(Note("coerced", placement.name, text, count))
        frame = found.frames[table].join(columns, on=KEY, how="left", maintain_order="left")
    else:
        return
    found.frames[table] = frame
    found.tables[table] = found.tables[table].model_copy(update={"columns": found.tables[table].columns | kinds})
    found.origins.update({(table, column): placement.name for column in kinds})


def _add_table(found: Tabulated, placement: Placement, rows: pl.DataFrame, values: pl.DataFrame) -> None:
    name = placement.name
    links = tuple(Link(columns=(rows.columns[at],), table=placement.arguments[at].type or "") for at in placement.links)
    # A thing's own name is on its node, and a host's values are on the host.
    linked = {f"{name}[{index + 1}] name" for index in placement.things}
    kept = [series for series in values if series.name not in linked and placement.host is None]
    found.frames[name] = pl.DataFrame([*(spell_keys(rows[link.name]) for link in links), *kept])
    kinds: dict[str, Kind] = {series.name: "category" if series.dtype == pl.String else "number" for series in kept}
    found.tables[name] = TableSchema(links=links, columns=kinds)
    found.origins.update({(name, column): name for column in found.frames[name].columns})
