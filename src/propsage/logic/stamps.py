"""When each row that rules read became visible. The rows go through a graph, so that the rule is the graph's own."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from propsage.schema import STEPS, Link, Schema, TableSchema

# The columns of a normalised table that are not predicates.
ROW = "row"
TIME = "time"
ARRIVAL = "arrival"


class RowTimes:
    """The times of some normalised tables' rows."""

    def __init__(
        self, tables: Mapping[str, pl.DataFrame], schema: Schema, dating: Mapping[str, list[Link]], target: str | None
    ) -> None:
        """`dating` gives the links, between normalised columns, by which each table inherits its times.

        The `target`'s rows count from the start of their periods, as that is when their examples look at them.
        """
        from propsage import ingest  # here, as these load Numba
        from propsage.features import empty_graph
        from propsage.graph import plan_layout

        reduced = {
            name: TableSchema(
                key=(ROW,),
                time=TIME if schema.tables[name].time else None,
                arrival=ARRIVAL if ARRIVAL in rows.columns else None,
                period=None if name == target else schema.tables[name].period,
                links=tuple(dating[name]),
                formats={TIME: STEPS, ARRIVAL: STEPS},
            )
            for name, rows in tables.items()
        }
        layout = plan_layout(Schema(tables=reduced), nodes=reduced)
        plan = ingest.IngestPlan(schema=Schema(tables=reduced), layout=layout, dated=True)
        self._graph = ingest.receive(plan, empty_graph(layout), tables, [], count_dangling=False).graph

    def visible(self, table: str, keys: pl.Series) -> pl.Series:
        """When each row became visible: null if always, and UNKNOWN or later if no dated example sees it."""
        from propsage import ingest
        from propsage.graph import ALWAYS, UNKNOWN

        graph = self._graph
        times = np.full(len(keys), UNKNOWN)
        if table in graph.layout.numbers:
            nodes = graph.find(ingest.key_digests(keys.fill_null(""), graph.layout.tables[graph.layout.numbers[table]]))
            times[nodes >= 0] = graph.reader(nodes[nodes >= 0]).get("visible")
        return pl.Series(times).replace(ALWAYS, None)
