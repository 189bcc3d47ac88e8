"""Summaries of tables that are further from the example than the windows reach."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from propsage.errors import Note
from propsage.graph import Graph, Layout
from propsage.kernels import routes as kernel
from propsage.kernels.features import SPREAD_DATE
from propsage.sampling import Examples
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.route_plan import Route, Step, choose_routes, covered_routes, leads_to_one, table_after
from propsage.trees.searches import view_of
from propsage.trees.window_plan import choose_slots, choose_windows, slot_names

_FEWEST_KEPT = 16
_ROWS_IN_ALL = 50_000_000  # that the routes of all the training examples should keep
_EXTREMES = {"least": kernel.LEAST, "greatest": kernel.GREATEST}


class _Summary(NamedTuple):
    route: Route
    slot: int  # or -1 for the count of rows
    statistic: int
    name: str
    source: Source


@dataclass(frozen=True, kw_only=True)
class FarTables(Family):
    kind: ClassVar[str] = "far tables"

    routes: tuple[Route, ...]
    slots: tuple[tuple[int, ...], ...]  # per table, the cells that are summarised
    kept: int  # the most rows that a route keeps at each step
    missed: tuple[int, ...] = ()  # tables that no summary reads

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        context = training.context
        visibility = context.visibility.without_categories
        covered = covered_routes(context.layout, *choose_windows(training.graph, context.visibility, training.readable))
        with_columns = {encoder.table for encoder in context.encoding.encoders if not encoder.calendar}
        routes, missed = choose_routes(visibility, covered, with_columns, dated=context.encoding.dated)
        if not routes and not missed:
            return None
        steps = {route[:length] for route in routes for length in range(1, len(route) + 1)}
        wide = sum(not leads_to_one(context.layout, route) for route in steps)
        affordable = _ROWS_IN_ALL // (len(training.examples) * max(wide, 1))
        slots = choose_slots(training.graph, context.encoding, training.readable)
        return cls(routes=routes, slots=slots, kept=min(max(affordable, _FEWEST_KEPT), kernel.MOST_KEPT), missed=missed)

    def part(self, context: Context, columns: Sequence[int] | None) -> "RouteSummaries":
        return RouteSummaries(context, self, columns)

    def notes(self, context: Context) -> list[Note]:
        text = (
            "no summary reads it, as it is too far from the examples, or two links from them and no older than they "
            "are. If its columns matter, copy them to a nearer table"
        )
        return [Note("warning", context.layout.tables[table].name, text) for table in self.missed]

    def stored(self) -> dict[str, Any]:
        return {"routes": self.routes, "slots": self.slots, "kept": self.kept, "missed": self.missed}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            routes=tuple(tuple(Step(*step) for step in route) for route in stored["routes"]),
            slots=tuple(map(tuple, stored["slots"])),
            kept=stored["kept"],
            missed=tuple(stored["missed"]),
        )


class RouteSummaries:
    """Only the routes that a chosen summary needs are walked."""

    def __init__(self, context: Context, plan: FarTables, columns: Sequence[int] | None) -> None:
        every = [summary for route in plan.routes for summary in _summaries(context, plan, route)]
        chosen = every if columns is None else [every[column] for column in columns]
        self.names = [summary.name for summary in chosen]
        self.sources = [summary.source for summary in chosen]
        self._context = context
        self._routes = _as_arrays(context, chosen, plan.kept)
        self._measures = int(self._routes.measures.max(initial=0)) + 1

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        out = np.empty((len(examples), len(self.names)), np.float32)
        scratch = kernel.scratch_space(len(self._routes.steps), self._measures)
        view = view_of(self._context, graph)
        kernel.summarize_routes(view, self._routes, examples.nodes, examples.times, scratch, out)
        return out


def _summaries(context: Context, plan: FarTables, route: Route) -> Iterator[_Summary]:
    table = table_after(context.layout, route[-1])
    title = " > ".join(_step_name(context.layout, step) for step in route)
    is_one = leads_to_one(context.layout, route)
    relations = (int(context.layout.relation_of[int(step.to != "parent"), step.link]) for step in route)
    path = tuple(relation for relation in relations if relation >= 0)  # one relation crosses a row that is an edge
    if not is_one:
        yield _Summary(route, -1, kernel.ROWS, f"{title}: count", Source(table, None, path))
    for encoder in context.encoding.encoders:
        if encoder.table != table or encoder.calendar:
            continue
        source = Source(table, encoder.column, path)
        for slot, name in enumerate(slot_names(encoder), encoder.first):
            if slot not in plan.slots[table]:
                continue
            spread = context.encoding.curves[0][slot, 0]
            name = f"time since {name}" if spread == SPREAD_DATE else name
            yield _Summary(route, slot, kernel.MEAN if spread else kernel.SHARE, f"{title}: {name}", source)
            if not is_one:
                for word, statistic in (_EXTREMES if spread else {"total of": kernel.TOTAL}).items():
                    yield _Summary(route, slot, statistic, f"{title}: {word} {name}", source)


def _step_name(layout: Layout, step: Step) -> str:
    if step.to == "parent":
        return layout.links[step.link].name
    return layout.link_name(step.link) if step.to == "children" else f"newest {layout.link_name(step.link)}"


def _as_arrays(context: Context, summaries: Sequence[_Summary], kept: int) -> kernel.Routes:
    encoding = context.encoding
    numbers: dict[Route, int] = {(): 0}
    steps = [(-1, -1, -1, 1)]
    for route in (summary.route[:length] for summary in summaries for length in range(1, len(summary.route) + 1)):
        if route not in numbers:
            numbers[route] = len(steps)
            link, to = route[-1]
            relation = -1 if to == "parent" else int(context.layout.relation_of[1, link])
            steps.append((numbers[route[:-1]], relation, link, 1 if to == "newest child" else kept))

    # Tables have different slots, and a route ends in one table, so each table counts its measures from zero.
    measures = np.full(encoding.size, -1, np.int64)
    for first, stop in encoding.spans:
        slots = sorted({summary.slot for summary in summaries if first <= summary.slot < stop})
        measures[slots] = range(len(slots))
    rows = [(numbers[one.route], measures[one.slot] if one.slot >= 0 else 0, one.statistic) for one in summaries]
    return kernel.Routes(
        steps=np.array(steps, np.int64),
        summaries=np.array(rows, np.int64).reshape(-1, 3),
        measures=measures,
        is_date=encoding.curves[0][:, 0] == SPREAD_DATE,
        kept=kept,
        tick=encoding.tick,
    )
