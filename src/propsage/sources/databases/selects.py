"""The query that reads one table: all of it, or only the rows with some fingerprints."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from propsage.errors import Note, plural
from propsage.sources.databases.columns import Column
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Relation
from propsage.sources.fingerprints import only_wanted
from propsage.sources.frames import collect, plain
from propsage.sources.limits import check_cells

_FIELD = Column(type_name="", declaration="")  # a record's field, which has become a column
_FINGERPRINT = "propsage fingerprint"
_BIGINT = Column(type_name="int8", declaration="BIGINT")
_MOST_LISTED = 400_000  # fingerprints in one query, which then stays under the 16 MB that MySQL accepts


@dataclass(frozen=True, kw_only=True, eq=False)
class Select:
    """Some columns of a relation, which the query calls `t`. It is `Fingerprinted` if its engine can hash rows."""

    engine: Engine
    relation: Relation
    name: str  # what the table goes by here
    columns: dict[str, Column]
    expressions: list[str]  # for each column
    conditions: tuple[str, ...] = ()
    notes: list[Note]

    @classmethod
    def of(cls, engine: Engine, relation: Relation, name: str, spelt: dict[str, str | None], notes: list[Note]) -> Self:
        """`spelt` names the columns, each with the expression to read in its place, if there is one."""
        columns = {column: relation.columns[column] for column in spelt}
        expressions = [engine.selected(spelt[own] or f"t.{engine.quote(own)}", columns[own]) for own in columns]
        return cls(engine=engine, relation=relation, name=name, columns=columns, expressions=expressions, notes=notes)

    def where(self, condition: str) -> Self:
        return replace(self, conditions=(*self.conditions, condition))

    def read(self) -> pl.DataFrame:
        """The rows, in the order of their key."""
        engine = self.engine
        query = f"SELECT {', '.join(self.expressions)} FROM {self._rows}"
        key = [column for column in self.relation.key if column in self.relation.columns]
        if key:
            query += f" ORDER BY {', '.join(engine.sorted_by(f't.{engine.quote(column)}') for column in key)}"
        emptied: Counter[str] = Counter()
        frame = collect(self._pieces(query, emptied), self.name, self.notes)
        for column, count in (+emptied).items():
            verbs = ("is", "counts") if count == 1 else ("are", "count")
            text = "such as infinity or a zero date {} no time in the years 1 to 9999, and {} as empty".format(*verbs)
            self.notes.append(Note("coerced", f"{self.name}.{column}", f"{plural(count, 'value')} {text}", count))
        check_cells(frame, self.name)
        return frame

    @property
    def scheme(self) -> str:
        return f"{self.columns}: {self._fingerprint}"

    def fingerprints(self, expected: int) -> np.ndarray:
        return self.engine.integers(self._fingerprint, self._rows, expected).view(np.uint64)

    def fetch(self, wanted: np.ndarray | None) -> tuple[pl.DataFrame, np.ndarray]:
        select = replace(
            self, columns=self.columns | {_FINGERPRINT: _BIGINT}, expressions=[*self.expressions, self._fingerprint]
        )
        if wanted is not None and not len(wanted):
            select = select.where("1 = 0")
        elif wanted is not None and len(wanted) <= _MOST_LISTED:
            listed = ",".join(map(str, wanted.view(np.int64).tolist()))
            select = select.where(self.engine.is_among(self._fingerprint, listed))
        frame = select.read()
        fingerprints = frame.drop_in_place(_FINGERPRINT).cast(pl.Int64).to_numpy().view(np.uint64)
        return only_wanted(frame, fingerprints, wanted)

    @property
    def _fingerprint(self) -> str:
        return self.engine.fingerprint(list(zip(self.expressions, self.columns.values(), strict=True)))

    @property
    def _rows(self) -> str:
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        return f"{self.engine.source(self.relation)} AS t{where}"

    def _pieces(self, query: str, emptied: Counter[str]) -> Iterator[pl.DataFrame]:
        for batch in self.engine.fetch(query, self.columns):
            fetched = plain(batch, self.name, self.notes)
            typed = [self.engine.typed(series, self.columns.get(series.name, _FIELD)) for series in fetched]
            emptied.update({series.name: series.null_count() - fetched[series.name].null_count() for series in typed})
            yield fetched.with_columns(typed)
