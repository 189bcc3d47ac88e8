"""Replays a mapping on ground facts, which gives ordinary tables and their schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from propsage.errors import Note, plural
from propsage.logic import comparisons
from propsage.logic.constants import as_numbers
from propsage.logic.engine import Grounding, no_rows, positions
from propsage.logic.mapping import GraphMapping, Placement, count_not_implied
from propsage.logic.relations import Relation
from propsage.schema import Kind, Link, Schema, TableSchema

KEY = "constant"


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A table for each node type, keyed by KEY, and one for each relation that needs its own."""

    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    tables: dict[str, TableSchema] = field(default_factory=dict)
    origins: dict[tuple[str, str], str] = field(default_factory=dict)  # a table's column or link -> its relation

    @property
    def schema(self) -> Schema:
        return Schema(tables=self.tables)


def tabulate(
    mapping: GraphMapping, grounding: Grounding, relations: Sequence[Relation], notes: list[Note]
) -> Tabulated:
    """The tables of a grounding's `relations`. The examples' constants get rows even if no fact mentions them."""
    facts = {placement.name: no_rows(positions(len(placement.arguments))) for placement in mapping.placements}
    facts |= {relation.name: relation.rows for relation in relations}
    examples = grounding.target.rows if grounding.target else pl.DataFrame()
    result = Tabulated()
    for name in mapping.node_types:
        _add_entities(result, name, mapping, facts, examples)
    for placement in mapping.placements:
        rows = facts[placement.name]
        values = pl.DataFrame(list(_values(placement, rows, notes)))
        _add_columns(result, placement, rows, values, notes)
        if placement.has_table:
            _add_table(result, placement, rows, values)
        implied = placement.implied
        if implied and (count := count_not_implied(implied, rows, facts[implied.relation])):
            text = (
                f"{plural(count, 'fact loses', 'facts lose')} argument {implied.index + 1}, which "
                f"{implied.relation} gave in training"
            )
            notes.append(Note("dropped", placement.name, text, count))
    if mapping.comparisons:
        _add_comparisons(result, mapping.comparisons, grounding.comparisons, examples)
    return result


def constants_of_type(name: str, mapping: GraphMapping, facts: dict[str, pl.DataFrame]) -> list[pl.Series]:
    """The columns of `facts` that hold constants of a node type."""
    return [
        facts[placement.name][:, index]
        for placement in mapping.placements
        for index in placement.entities
        if placement.arguments[index].type == name and placement.name in facts
    ]


def spell_keys(constants: pl.Series) -> pl.Series:
    """Constants as keys. Tables read the keys 12 and 12.0 as one and Prolog does not, so the second becomes 12.0e0."""
    return constants.str.replace(r"^(-?\d+\.0)$", "${1}e0")


def _add_entities(
    result: Tabulated, name: str, mapping: GraphMapping, facts: dict[str, pl.DataFrame], examples: pl.DataFrame
) -> None:
    asked = [examples[str(index + 1)] for index, node_type in enumerate(mapping.target) if node_type == name]
    constants = pl.concat([*constants_of_type(name, mapping, facts), *asked]).unique().sort()
    frame = pl.DataFrame({KEY: spell_keys(constants)})
    node_type = mapping.node_types[name]
    kinds: dict[str, Kind] = {}
    if node_type.names:  # not a category, as a value that one row alone has would count as unknown
        one_hot = pl.concat_list((pl.lit(constants) == known).cast(pl.Float64) for known in node_type.names)
        frame = frame.with_columns(name=one_hot)
        kinds["name"] = "vector"
    if node_type.numeric:
        frame = frame.with_columns(value=as_numbers(constants))
        kinds["value"] = "number"
    result.frames[name] = frame
    result.tables[name] = TableSchema(key=(KEY,), columns=kinds)


def _category_column(placement: Placement, index: int) -> str:
    return f"{placement.name}[{index + 1}] name"


def _values(placement: Placement, rows: pl.DataFrame, notes: list[Note]) -> Iterator[pl.Series]:
    """A column for each argument that is read as a number, and for each that is read as a category."""
    for index, argument in enumerate(placement.arguments):
        constants = rows[:, index]
        if argument.number:
            numbers = as_numbers(constants).alias(f"{placement.name}[{index + 1}]")
            note_not_finite(numbers.name, numbers.null_count(), notes)
            yield numbers
        if argument.category:  # the prefix keeps a constant such as null from being read as no value
            yield (":" + constants).alias(_category_column(placement, index))


def note_not_finite(place: str, count: int, notes: list[Note]) -> None:
    if count:
        notes.append(
            Note(
                "coerced",
                place,
                f"{plural(count, 'value is not a finite number', 'values are not finite numbers')}, read as empty",
                count,
            )
        )


def _add_columns(
    result: Tabulated, placement: Placement, rows: pl.DataFrame, values: pl.DataFrame, notes: list[Note]
) -> None:
    """An owner gets every value. With no owner, the first entity gets the set of names that its facts hold."""
    index = placement.entities[0] if placement.owner is None else placement.owner
    table = placement.arguments[index].type or ""
    keys = spell_keys(rows[:, index]).alias(KEY)
    names = [name for name, dtype in values.schema.items() if dtype == pl.String]
    numbers = [name for name in values.columns if name not in names] if placement.owner is not None else []
    names = [name for name in names if name != _category_column(placement, index)]
    kinds: dict[str, Kind] = {**dict.fromkeys(numbers, "number"), **dict.fromkeys(names, "list")}
    if len(placement.arguments) == 1:
        kinds = {placement.name: "boolean"}
        frame = result.frames[table].with_columns(pl.col(KEY).is_in(keys.implode()).alias(placement.name))
    elif kinds:
        means = [pl.col(name).sort().mean() for name in numbers]
        sets = [pl.col(name).unique().sort() for name in names]
        columns = pl.DataFrame([keys, *values]).group_by(KEY).agg(*means, *sets)
        if numbers and (count := len(keys) - columns.height):
            text = (
                f"{plural(count, 'fact gives', 'facts give')} a second value where training saw one for each "
                f"{table}, so the mean is used"
            )
            notes.append(Note("coerced", placement.name, text, count))
        frame = result.frames[table].join(columns, on=KEY, how="left", maintain_order="left")
    else:
        return
    schema = result.tables[table]
    result.frames[table] = frame
    result.tables[table] = schema.model_copy(update={"columns": schema.columns | kinds})
    result.origins.update({(table, column): placement.name for column in kinds})


def _add_table(result: Tabulated, placement: Placement, rows: pl.DataFrame, values: pl.DataFrame) -> None:
    """A row for each fact. An entity's own name is on its node and an owner's values are on the owner, so not here."""
    name = placement.name
    links = tuple(
        Link(columns=(rows.columns[index],), table=placement.arguments[index].type or "") for index in placement.links
    )
    on_nodes = {_category_column(placement, index) for index in placement.entities}
    kept = [series for series in values if series.name not in on_nodes] if placement.owner is None else []
    kinds: dict[str, Kind] = {series.name: "category" if series.dtype == pl.String else "number" for series in kept}
    result.frames[name] = pl.DataFrame([*(spell_keys(rows[link.name]) for link in links), *kept])
    result.tables[name] = TableSchema(links=links, columns=kinds)
    result.origins.update({(name, column): name for column in result.frames[name].columns})


def _add_comparisons(
    result: Tabulated, planned: Sequence[comparisons.Comparison], answers: pl.DataFrame, examples: pl.DataFrame
) -> None:
    name = comparisons.TABLE
    keys = examples["example"].unique().sort().alias(KEY)
    result.frames[name] = pl.DataFrame([keys, *comparisons.comparison_columns(planned, answers, keys)])
    kinds: dict[str, Kind] = {comparison.column: comparison.kind for comparison in planned}
    result.tables[name] = TableSchema(key=(KEY,), columns=kinds)
    result.origins.update({(name, comparison.column): comparison.predicate for comparison in planned})
