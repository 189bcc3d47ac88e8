"""A model's program or rules, as files in its folder. They are read back as data, and pass the same guard.

The records here are the files' format. Their fields keep their names whatever the classes in memory are called, and a
field that is added has a default that gives an older model the scores that it always gave.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from propsage.logic.budget import Budget
from propsage.logic.columns import RuleContext
from propsage.logic.comparisons import Comparison
from propsage.logic.files import Role, Source
from propsage.logic.mapping import GraphMapping, ImpliedArgument, Placement
from propsage.logic.node_types import Argument, NodeType
from propsage.logic.program import Program
from propsage.logic.rules import Rules
from propsage.schema import Schema


@dataclass(frozen=True, eq=False)
class RulesWithRows:
    """Rules over tables, with the rows that they read."""

    rules: Rules
    rows: dict[str, pl.DataFrame]


class _Record(BaseModel):
    """A field is read from the attribute of its name or alias. Its alias, if it has one, is its name in the file."""

    model_config = ConfigDict(from_attributes=True, populate_by_name=True)

    def as_file(self) -> bytes:
        return self.model_dump_json(indent=1, by_alias=True).encode()


class _SourceRecord(_Record):
    name: str
    role: Role
    text: str
    included: bool
    includes: dict[str, int]


class _BudgetRecord(_Record):
    seconds: float
    facts: int
    gigabytes: float


class _ArgumentRecord(_Record):
    type: str | None
    number: bool
    category: bool


class _NodeTypeRecord(_Record):
    categorical: bool = Field(alias="named")
    numeric: bool = Field(alias="measured")
    names: tuple[str, ...]


class _ImpliedRecord(_Record):
    index: int
    by: int
    relation: str
    indices_there: tuple[int, int] = Field(alias="there")


class _PlacementRecord(_Record):
    name: str
    arguments: tuple[_ArgumentRecord, ...]
    owner: int | None = Field(alias="host")
    implied: _ImpliedRecord | None = Field(alias="shortcut")

    def restore(self) -> Placement:
        implied = ImpliedArgument(**dict(self.implied)) if self.implied else None
        return Placement(self.name, _restore_arguments(self.arguments), self.owner, implied)


class _ComparisonRecord(_Record):
    predicate: str
    arguments: str
    position: int
    kind: Literal["boolean", "number", "list"]


class _MappingRecord(_Record):
    node_types: dict[str, _NodeTypeRecord] = Field(alias="sorts")
    placements: tuple[_PlacementRecord, ...]
    target: tuple[str, ...]
    comparisons: tuple[_ComparisonRecord, ...] = ()

    def restore(self) -> GraphMapping:
        return GraphMapping(
            node_types={name: NodeType(**dict(record)) for name, record in self.node_types.items()},
            placements=tuple(record.restore() for record in self.placements),
            target=self.target,
            comparisons=tuple(Comparison(**dict(record)) for record in self.comparisons),
        )


class _ProgramRecord(_Record):
    """program.json"""

    sources: tuple[_SourceRecord, ...]
    budget: _BudgetRecord
    target: str
    precomputed: tuple[str, ...]
    mapping: _MappingRecord
    ignored: tuple[str, ...]
    within_examples: bool = False

    def restore(self) -> Program:
        return Program(
            sources=tuple(Source(**dict(record)) for record in self.sources),
            budget=Budget(**dict(self.budget)),
            target=self.target,
            precomputed=self.precomputed,
            mapping=self.mapping.restore(),
            ignored=self.ignored,
            within_examples=self.within_examples,
        )


class _ContextRecord(_Record):
    table_schemas: Schema = Field(alias="schema")
    target: str | None
    hidden: tuple[tuple[str, str], ...]
    timed: bool

    def restore(self) -> RuleContext:
        return RuleContext(schema=self.table_schemas, target=self.target, hidden=self.hidden, timed=self.timed)


class _RulesRecord(_Record):
    """rules.json. Beside it, rows-N.arrow has the kept rows of the Nth table of its schema."""

    sources: tuple[_SourceRecord, ...]
    budget: _BudgetRecord
    context: _ContextRecord = Field(alias="setting")
    precomputed: tuple[str, ...]
    called: tuple[str, ...]
    derived: dict[str, tuple[_ArgumentRecord, ...]]

    def restore(self) -> Rules:
        return Rules(
            sources=tuple(Source(**dict(record)) for record in self.sources),
            budget=Budget(**dict(self.budget)),
            context=self.context.restore(),
            precomputed=self.precomputed,
            called=self.called,
            derived={name: _restore_arguments(records) for name, records in self.derived.items()},
        )


def _restore_arguments(records: tuple[_ArgumentRecord, ...]) -> tuple[Argument, ...]:
    return tuple(Argument(**dict(record)) for record in records)


def pack(kept: Program | RulesWithRows) -> dict[str, bytes]:
    """The files that hold a program, or rules and their rows, by name."""
    if isinstance(kept, Program):
        return {"program.json": _ProgramRecord.model_validate(kept).as_file()}
    files = {"rules.json": _RulesRecord.model_validate(kept.rules).as_file()}
    for number, name in enumerate(kept.rules.context.schema.tables):
        if name in kept.rows:
            buffer = io.BytesIO()
            kept.rows[name].write_ipc(buffer, compression="zstd")
            files[f"rows-{number}.arrow"] = buffer.getvalue()
    return files


def unpack(files: Mapping[str, bytes]) -> Program | RulesWithRows:
    """What `pack` was given."""
    if "program.json" in files:
        return _ProgramRecord.model_validate_json(files["program.json"]).restore()
    rules = _RulesRecord.model_validate_json(files["rules.json"]).restore()
    rows = {}
    for number, name in enumerate(rules.context.schema.tables):
        if data := files.get(f"rows-{number}.arrow"):
            rows[name] = pl.read_ipc(io.BytesIO(data))
    return RulesWithRows(rules, rows)
