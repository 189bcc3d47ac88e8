"""What the tables mean: keys, times, links and column kinds. People read and edit it as YAML."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "category", "boolean", "date", "text", "list", "vector", "ignore"]

STEPS = "steps"  # the format of a time column of whole numbers, which are used as given


class Link(BaseModel):
    """A foreign key. A table that the data lacks is made from the values, and has no features."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[str, ...]
    table: str

    @property
    def name(self) -> str:
        return "+".join(self.columns)


class TableSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: tuple[str, ...] = ()  # empty when rows have no key
    time: str | None = None
    links: tuple[Link, ...] = ()
    columns: dict[str, Kind] = {}  # every column that is not part of the key, the time or a link
    formats: dict[str, str] = {}  # how a column's values are spelt, where that had to be guessed


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: dict[str, TableSchema] = {}
