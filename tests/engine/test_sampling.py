"""The sampler, over a base and an overlay, against a slow reading of the promise "no future"."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from propsage import ingest
from propsage.arrays.digests import digest_keys, table_salt
from propsage.features import empty_graph
from propsage.graph import Visibility, plan_layout
from propsage.sampling import Examples, Scope, expand
from propsage.schema import STEPS, Link, Schema, TableSchema


def table(time=None, **links):
    links = tuple(Link(columns=(column,), table=parent) for column, parent in links.items())
    return TableSchema(
        key=("id",), time=time, links=links, with_parent=tuple(link.name for link in links), formats={"at": STEPS}
    )


SCHEMA = Schema(
    tables={
        "orders": table("at", user="users", device="devices"),
        "users": table("at"),
        "lines": table(order="orders"),  # takes its order's time
        "logins": table("at", user="users", device="devices"),  # edges
    }
)
LAYOUT = plan_layout(SCHEMA, nodes=["orders"])
PLAN = ingest.IngestPlan(schema=SCHEMA, layout=LAYOUT, dated=True)
VISIBILITY = Visibility(layout=LAYOUT, table=LAYOUT.numbers["orders"])


def draw_rows(generator, count):
    def column(high, gaps=0.1):
        return pl.Series(
            [None if generator.random() < gaps else int(generator.integers(high)) for _ in range(count)], dtype=pl.Int64
        )

    def ids(high):
        return generator.permutation(high)[:count]

    return {
        "orders": pl.DataFrame({"id": ids(30), "at": column(8, 0), "user": column(5), "device": column(3)}),
        "users": pl.DataFrame({"id": ids(30), "at": column(8)}).filter(pl.col("id") < 5),
        "lines": pl.DataFrame({"id": ids(30), "order": column(30, 0)}),
        "logins": pl.DataFrame({"id": ids(30), "at": column(8), "user": column(5), "device": column(3)}),
    }


def grow(graph, frames):
    return ingest.receive(PLAN, graph, frames, []).graph


def node(graph, name, key):
    return int(graph.find(digest_keys(pl.Series([str(key)]), table_salt(name)))[0])


def sample(graph, order, time, fanout, hops=3):
    """The subgraph with digests for node numbers: its edges in order, its visible rows, and its degrees."""
    examples = Examples(np.array([node(graph, "orders", order)], np.int32), np.array([time]))
    scope = Scope(hops=hops, whole_graph=False, fanout=(fanout,), budget=10_000)
    subgraph = expand(graph, examples, VISIBILITY, scope, leaf_degrees=True)
    names = graph.reader(subgraph.nodes).get("digest")[:, 0]
    edges = list(zip(names[subgraph.edges.rows].tolist(), names[subgraph.edges.slots].tolist(), strict=True))
    degrees = list(zip(names[subgraph.degrees.rows], subgraph.degrees.slots, subgraph.degrees.values, strict=True))
    return edges, set(names[subgraph.visible].tolist()), degrees


def slow_sample(frames, order, time, hops=3):
    times = {
        (name, row["id"]): row["at"] for name in ("orders", "users", "logins") for row in frames[name].rows(named=True)
    }
    times |= {("lines", row["id"]): times.get(("orders", row["order"])) for row in frames["lines"].rows(named=True)}
    links = {
        (name, row["id"]): [
            (link.table, row[link.columns[0]]) for link in SCHEMA.tables[name].links if row[link.columns[0]] is not None
        ]
        for name, frame in frames.items()
        for row in frame.rows(named=True)
    }
    root = ("orders", order)
    visible = {row for row, at in times.items() if at is not None and at < time} | {root}
    visible |= {
        row
        for row, at in times.items()
        if at == time and row[0] != "orders" and (row in links[root] or root in links[row])
    }
    pairs = [(row, parent) for row in visible if row[0] != "logins" for parent in links[row]]
    both = [pair for row, parent in pairs for pair in [(row, parent), *([(parent, row)] if row != root else [])]]
    both = [
        (target, source)
        for target, source in both
        if target == root or source not in visible or times[source] < time or source in links[target]
    ]
    both += [
        ends
        for row in visible
        if row[0] == "logins" and len(links[row]) == 2
        for ends in (tuple(links[row]), tuple(links[row][::-1]))
    ]
    reached = {root}
    frontier = {root}
    edges = []
    for _ in range(hops):
        step = [(target, source) for target, source in both if target in frontier]
        edges += step
        frontier = {source for _, source in step} - reached
        reached |= frontier
    return edges, {row for row in reached if row in visible or row[0] == "devices"}


@given(st.integers(0, 2**31))
def test_an_example_sees_its_past_and_its_own_instants_direct_links_and_nothing_else(seed):
    frames = draw_rows(np.random.default_rng(seed), 25)
    graph = grow(empty_graph(LAYOUT), frames).compacted()

    def name(row):
        return int(graph.base.digest[node(graph, *row), 0])

    for order, time in frames["orders"].select("id", "at").head(6).rows():
        edges, visible, _ = sample(graph, order, time, fanout=1000)
        wanted_edges, wanted_visible = slow_sample(frames, order, time)
        assert sorted(edges) == sorted((name(target), name(source)) for target, source in wanted_edges)
        assert visible == set(map(name, wanted_visible))


@given(st.integers(0, 2**31), st.sampled_from([1, 2, 1000]))
def test_an_overlay_of_new_and_corrected_rows_samples_like_one_graph_built_at_once(seed, fanout):
    generator = np.random.default_rng(seed)
    arrivals = [draw_rows(generator, count) for count in (20, 8, 3)]
    layered = grow(grow(grow(empty_graph(LAYOUT), arrivals[0]).compacted(), arrivals[1]), arrivals[2])
    latest = {name: pl.concat(part[name] for part in arrivals).unique("id", keep="last") for name in SCHEMA.tables}
    at_once = grow(empty_graph(LAYOUT), latest).compacted()
    for order, time in latest["orders"].select("id", "at").rows():
        wanted = sample(at_once, order, time, fanout)
        assert sample(layered, order, time, fanout) == sample(layered.compacted(), order, time, fanout) == wanted


def test_a_hub_gives_its_newest_rows_and_its_full_count():
    count = 200_000
    orders = pl.DataFrame({"id": range(count), "at": range(count), "user": None, "device": "unknown"})
    graph = grow(empty_graph(LAYOUT), {"orders": orders}).compacted()
    edges, _, degrees = sample(graph, 150_000, 150_000, fanout=3, hops=2)
    newest = [int(graph.base.digest[node(graph, "orders", order), 0]) for order in (149_999, 149_998, 149_997)]
    assert [source for _, source in edges[1:]] == newest
    assert [degree for *_, degree in degrees] == [150_000]


def test_the_budget_bounds_each_hop():
    orders = pl.DataFrame({"id": range(500), "at": range(500), "user": 1, "device": 1})
    graph = grow(empty_graph(LAYOUT), {"orders": orders}).compacted()
    examples = Examples(np.array([node(graph, "orders", 499)], np.int32), np.array([499]))
    subgraph = expand(graph, examples, VISIBILITY, Scope(hops=2, whole_graph=False, fanout=(100,), budget=20))
    assert subgraph.edges.lengths[:3].tolist() == [2, 10, 10]
