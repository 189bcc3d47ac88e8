"""The values of a query's terms, for entities of a graph as of times.

Every value is a float64, with NaN for NULL, 1 and 0 for yes and no, and a digest for text. Logic has three values, as
in SQL. A window that looks ahead reads each row's final values. Anything else reads what was known before the time.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from propsage.graph import ALWAYS, UNKNOWN, WHENEVER, Graph, Visibility, is_moment
from propsage.graph.visibility import latest_reading
from propsage.ingest import RecordedColumn
from propsage.query import reaching
from propsage.query.reaching import LATEST, Reached
from propsage.query.terms import Aggregate, Constant, Field, Operation, Path, Query, Term
from propsage.query.times import shifted

_COMPARISONS: dict[str, np.ufunc] = {
    "=": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ARITHMETIC: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_DIGITS = 13  # of a sum or a mean. The rest is the noise of adding decimals in binary


@dataclass(frozen=True, eq=False)
class Columns:
    """The recorded columns of some rows."""

    query: Query
    graph: Graph
    nodes: np.ndarray
    nows: np.ndarray | None = None  # with None, each node is read as it stands, and nothing is hidden
    replaced: Mapping[RecordedColumn, np.ndarray] = field(default_factory=dict)

    def value(self, term: Term, aggregate: Callable[[Aggregate], np.ndarray] | None = None) -> np.ndarray:
        """float64 [nodes]."""
        if isinstance(term, Constant):
            return np.full(len(self.nodes), term.value)
        if isinstance(term, Field):
            return self._field(term)
        if isinstance(term, Operation):
            return _operate(term.operator, [self.value(operand, aggregate) for operand in term.operands])
        assert aggregate is not None
        return aggregate(term)

    def recorded(self, column: RecordedColumn, nodes: np.ndarray) -> np.ndarray:
        cells = self.graph.reader(nodes).get("recorded")
        is_wanted = cells.slots == self.query.columns.index(column)
        numbers = np.full(len(nodes), np.nan)
        numbers[cells.rows[is_wanted]] = cells.values[is_wanted]
        return numbers

    def _field(self, term: Field) -> np.ndarray:
        if not term.path and term.column in self.replaced:
            return self.replaced[term.column]
        places = np.arange(len(self.nodes))
        nodes = self.nodes
        nows = np.full(len(nodes), LATEST) if self.nows is None else self.nows
        # A row that is asked about at its own time also sees the parents that were written with it.
        margin = 0 if self.query.ahead else 1
        for step in term.path:
            holders, nodes = reaching.parents(self.graph, step, nodes, nows)
            nows = nows[holders]
            is_visible = Visibility(layout=self.graph.layout).rows(self.graph, nodes, nows, nows + margin)
            places = places[holders][is_visible]
            nodes = nodes[is_visible]
            nows = nows[is_visible]
        if term.path or self.nows is not None:
            nodes = self.graph.versions_at(nodes, nows)
        numbers = self.recorded(term.column, nodes)
        if term.known is not None and self.nows is not None:
            numbers[(self.known_from(self.recorded(term.known, nodes)) >= nows) & (nows < WHENEVER)] = np.nan
        values = np.full(len(self.nodes), np.nan)
        values[places] = numbers
        return values

    def known_from(self, dates: np.ndarray) -> np.ndarray:
        """int64: when what some recorded dates stand for became known, or UNKNOWN where they are empty."""
        times = np.where(np.isfinite(dates), dates, UNKNOWN).astype(np.int64)
        return times if self.query.steps else latest_reading(times)


class Entities:
    """Some entities, to be asked about as of any number of times. The rows that belong to them are found once."""

    def __init__(self, query: Query, graph: Graph, nodes: np.ndarray) -> None:
        self.query = query
        self.graph = graph
        self.nodes = nodes
        self._reached: dict[Path, tuple[Reached, np.ndarray]] = {}

    def rows(self, path: Path) -> tuple[Reached, np.ndarray]:
        """Their rows at the end of a path, and those rows' times."""
        if path not in self._reached:
            reached = reaching.reach(self.graph, self.nodes, path)
            self._reached[path] = reached, self.graph.reader(reached.nodes).get("time")
        return self._reached[path]

    def value(self, term: Term, now: int | np.ndarray) -> np.ndarray:
        """float64 [entities], as of one time, or of one each."""
        nows = np.atleast_1d(np.asarray(now, np.int64))
        columns = Columns(self.query, self.graph, self.nodes, np.broadcast_to(nows, len(self.nodes)).copy())
        return columns.value(term, lambda aggregate: self._aggregate(aggregate, nows))

    def qualify(self, now: int | np.ndarray) -> np.ndarray:
        """bool [entities]: whether the outer WHERE holds."""
        if self.query.condition is None:
            return np.ones(len(self.nodes), bool)
        return self.value(self.query.condition, now) == 1

    def _aggregate(self, term: Aggregate, nows: np.ndarray) -> np.ndarray:
        reached, times = self.rows(term.path)

        def for_rows(instants: np.ndarray) -> np.ndarray:
            return instants if len(instants) == 1 else instants[reached.entities]

        def bound(count: int, margin: int = 0) -> np.ndarray:
            moved = nows.copy()
            is_instant = is_moment(nows)
            moved[is_instant] = shifted(nows[is_instant], count, term.unit)
            return for_rows(moved + margin)

        # A row that is asked about at its own time also sees those that were written with it, such as its lines.
        link = self.graph.layout.links[reaching.link_number(self.graph.layout, term.path[0])]
        margin = int(not self.query.ahead and len(term.path) == 1 and link.with_parent and term.end == 0)
        is_inside = times < bound(term.end, margin)
        if term.start is not None:
            is_inside &= times >= bound(term.start)
        if not term.looks_ahead:
            is_inside &= reached.visible < for_rows(nows + margin)
        rows = np.flatnonzero(is_inside)
        entities = reached.entities[rows]
        row_nows = None if term.looks_ahead else np.broadcast_to(nows, len(self.nodes))[entities]
        columns = Columns(self.query, self.graph, reached.nodes[rows], row_nows)
        values = np.ones(len(rows)) if term.value is None else columns.value(term.value)
        is_counted = ~np.isnan(values)
        if term.condition is not None:
            is_counted &= columns.value(term.condition) == 1
        return _reduce(
            term.function, entities[is_counted], values[is_counted], times[rows[is_counted]], len(self.nodes)
        )


def first_mentions(entities: Entities, paths: list[Path]) -> np.ndarray:
    """int64 [entities]: when the first dated row along any of the paths was known, or UNKNOWN if there is none."""
    firsts = np.full(len(entities.nodes), UNKNOWN)
    for path in paths:
        reached = entities.rows(path)[0]
        np.minimum.at(firsts, reached.entities, np.where(reached.visible > ALWAYS, reached.visible, UNKNOWN))
    return firsts


def _operate(operator: str, operands: list[np.ndarray]) -> np.ndarray:
    first = operands[0]
    if operator == "not":
        return 1 - first
    if operator == "is null":  # a date that is still to come is infinite
        return (~np.isfinite(first)).astype(np.float64)
    if operator == "in":
        return _operate("or", [_operate("=", [first, other]) for other in operands[1:]])
    if operator in ("and", "or"):
        deciding = float(operator == "or")
        stacked = np.array(operands)
        undecided = np.where(np.isnan(stacked).any(0), np.nan, 1 - deciding)
        return np.where((stacked == deciding).any(0), deciding, undecided)
    second = operands[1]
    if operator in _COMPARISONS:
        is_null = np.isnan(first) | np.isnan(second) | (np.isinf(first) & np.isinf(second))
        return np.where(is_null, np.nan, _COMPARISONS[operator](first, second))
    with np.errstate(all="ignore"):
        result = _ARITHMETIC[operator](first, second)
    return np.where(second == 0, np.nan, result) if operator == "/" else result


def _reduce(function: str, entities: np.ndarray, values: np.ndarray, times: np.ndarray, count: int) -> np.ndarray:
    """One value for each of `count` entities. Of rows at one instant, FIRST takes the least and LAST the greatest."""
    if function == "COUNT":
        return np.bincount(entities, minlength=count).astype(np.float64)
    value = pl.col("value")
    is_cancelled = value.sum().abs() < value.abs().sum() * 10.0**-_DIGITS
    total = pl.when(is_cancelled).then(0.0).otherwise(value.sum())
    reductions = {
        "COUNT_DISTINCT": value.n_unique(),
        "SUM": total,
        "AVG": total / pl.len(),
        "MIN": value.min(),
        "MAX": value.max(),
        "FIRST": value.filter(pl.col("time") == pl.col("time").min()).min(),
        "LAST": value.filter(pl.col("time") == pl.col("time").max()).max(),
    }
    frame = pl.DataFrame({"entity": entities, "value": values, "time": times})
    groups = frame.group_by("entity").agg(reductions[function].alias("value"))
    reduced = groups["value"].round_sig_figs(_DIGITS) if function in ("SUM", "AVG") else groups["value"]
    result = np.full(count, 0.0 if function in ("COUNT_DISTINCT", "SUM") else np.nan)
    result[groups["entity"].to_numpy()] = reduced.to_numpy()
    return result
