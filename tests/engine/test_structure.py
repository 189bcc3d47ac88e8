"""Rings, closing paths and far tables, against slow searches over dictionaries."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from engine import test_versions as versions
from engine.test_versions import case  # noqa: F401
from slow_graph import SCHEMA as VERSIONED_SCHEMA

from propsage import ingest
from propsage.features import Encoder, Encoding, empty_graph
from propsage.graph import WHENEVER, Visibility, plan_layout
from propsage.kernels.searches import ITSELF, WORK
from propsage.sampling import Examples
from propsage.schema import STEPS, Link, Schema, TableSchema
from propsage.trees import Context
from propsage.trees.route_plan import Step
from propsage.trees.routes import FarTables
from propsage.trees.searches import Connection, Search, as_arrays, run_searches
from propsage.trees.structure import Structure

LINKS = tuple(Link(columns=(column,), table="accounts") for column in ("payer", "receiver"))
TRANSFERS = TableSchema(key=("id",), time="at", links=LINKS, columns={"amount": "number"}, formats={"at": STEPS})
SCHEMA = Schema(tables={"transfers": TRANSFERS})
LAYOUT = plan_layout(SCHEMA, nodes=["transfers"])
TABLE = LAYOUT.numbers["transfers"]
AMOUNT = Encoder(TABLE, "amount", "number", 0, 2, knots=(0.0, 9.0), scores=(0.0, 9.0))
ENCODING = Encoding((AMOUNT,), (-1, -1), (-1,) * 4, ((0, 0), (0, 2)), 2, 1, dated=True)
PLAN = ingest.IngestPlan(schema=SCHEMA, layout=LAYOUT, dated=True, encoding=ENCODING)
CONTEXT = Context(
    visibility=Visibility(layout=LAYOUT, table=TABLE), encoding=ENCODING, label="y", outputs=("y",), label_times=False
)
PAYER, RECEIVER = range(2)
SEEDS = range(6)


def search(kind, ends=(PAYER, RECEIVER), budget=4096, **options):
    return Search(kind=kind, ends=ends, connections=(Connection(PAYER, RECEIVER),), budget=budget, **options)


def draw_transfers(seed, accounts=30, count=70):
    generator = np.random.default_rng(seed)
    payers = generator.integers(accounts, size=count)
    return pl.DataFrame(
        {
            "id": range(count),
            "at": generator.integers(40, size=count),
            "payer": payers,
            "receiver": (payers + generator.integers(1, accounts, size=count)) % accounts,
            "amount": generator.choice([10.0, 11.0, 12.0, 30.0], count),
        }
    )


def grow(graph, transfers):
    return ingest.receive(PLAN, graph, {"transfers": transfers}, []).graph


def examples_of(graph, transfers, now=None):
    nodes = graph.find(ingest.key_digests(transfers["id"].cast(str), LAYOUT.tables[TABLE]))
    return Examples(nodes, transfers["at"].to_numpy(writable=True) if now is None else np.full(len(nodes), now))


def results(transfers, one, now=None, context=CONTEXT):
    """Each transfer, the others that it sees, and one search's summaries by the last part of their names."""
    graph = grow(empty_graph(LAYOUT), transfers).compacted()
    part = Structure(searches=(one,)).part(context, None)
    names = [name.split(": ")[-1] for name in part.names]
    rows = transfers.rows(named=True)
    for row, numbers in zip(rows, part.summarize(graph, examples_of(graph, transfers, now)), strict=True):
        seen = [other for other in rows if other is not row and other["at"] < (now or row["at"])]
        yield row, seen, dict(zip(names, numbers.tolist(), strict=True))


def steps_from(account, rows, direction):
    for row in rows:
        if row["payer"] == account and direction != "backward":
            yield row, row["receiver"]
        if row["receiver"] == account and direction != "forward":
            yield row, row["payer"]


def neighbours(account, rows, direction="either"):
    return {other for _, other in steps_from(account, rows, direction)}


def paths(start, goal, rows, direction, met=()):
    """Every path of up to six rows that meets no account twice."""
    for row, account in steps_from(start, rows, direction):
        if account == goal:
            yield [row]
        elif account not in met and len(met) < 5:
            yield from ([row, *rest] for rest in paths(account, goal, rows, direction, (*met, start)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "one",
    [
        search("newest", direction="backward"),
        search("newest", direction="forward", fewest_steps=2),
        search("newest", direction="backward", similar=1),
        search("newest", ends=(PAYER,), direction="backward"),
        search("newest", fewest_steps=2),
    ],
    ids=["cycle", "beside", "similar", "one end", "any direction"],
)
def test_the_newest_path_is_the_newest_of_all_paths(seed, one):
    closed = 0
    for row, seen, summaries in results(draw_transfers(seed, accounts=22), one):
        if one.similar >= 0:
            seen = [other for other in seen if (other["amount"] == 30) == (row["amount"] == 30)]
        ranks = []
        for path in paths(row["payer"], row["receiver" if len(one.ends) > 1 else "payer"], seen, one.direction):
            times = [step["at"] for step in path]
            if len(path) >= one.fewest_steps and (one.direction == "either" or times == sorted(times, reverse=True)):
                ranks.append((row["at"] - min(times), len(path)))
        closed += bool(ranks)
        wanted = min(ranks, default=(np.nan, np.nan))
        np.testing.assert_equal((summaries["time since its oldest row"], summaries["steps"]), wanted)
        assert (summaries["paths nearly as new"] > 0) == bool(ranks)
        if one.similar >= 0 and ranks:
            assert summaries["greatest difference"] <= 2 / 12 + 1e-6
    assert closed


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("now", [None, WHENEVER])
@pytest.mark.parametrize("direction", ["either", "forward"])
def test_paths_between_two_ends(seed, now, direction):
    for row, seen, summaries in results(draw_transfers(seed), search("closing", direction=direction), now):
        payer, receiver = row["payer"], row["receiver"]
        first = neighbours(payer, seen, direction)
        last = neighbours(receiver, seen, "either" if direction == "either" else "backward")
        shortest = min((len(path) for path in paths(payer, receiver, seen, direction) if len(path) > 1), default=7)
        assert min(summaries["fewest steps"], 7) == shortest
        assert summaries["count of 1 step"] == (receiver in first)
        assert summaries["shared neighbours" if direction == "either" else "count of 2 steps"] == len(first & last)
        if direction == "either":
            weighted = sum(1 / len(neighbours(account, seen)) for account in first & last)
            assert summaries["shared neighbours, each divided by its own"] == pytest.approx(weighted)
            others = (first | last) - {payer, receiver}
            share = len(first & last) / len(others) if others else np.nan
            assert summaries["share of neighbours that are shared"] == pytest.approx(share, nan_ok=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_triangles_at_one_end(seed):
    for row, seen, summaries in results(draw_transfers(seed, accounts=15), search("closing", (PAYER,)), WHENEVER):
        pairs = list(combinations(neighbours(row["payer"], seen), 2))
        triangles = sum(one in neighbours(other, seen) for one, other in pairs)
        assert summaries["triangles"] == triangles
        share = triangles / len(pairs) if pairs else np.nan
        assert summaries["share of triangles that close"] == pytest.approx(share, nan_ok=True)


def slow_ring(ends, neighbours_of, hub):
    """Each entity's steps from the nearest end."""
    ring = {}
    frontier = set(ends)
    steps = 0
    while frontier := {entity for entity in frontier - ring.keys() if len(neighbours_of(entity)) <= hub}:
        ring |= dict.fromkeys(frontier, steps)
        frontier = {other for entity in frontier for other in neighbours_of(entity)}
        steps += 1
    return ring


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("hub", "window"), [(32, 0), (3, 0), (32, 10)])
def test_a_ring_stops_at_hubs_and_at_old_rows(seed, hub, window):
    for row, seen, summaries in results(draw_transfers(seed), search("ring", hub=hub, window=window)):
        recent = [other for other in seen if not window or other["at"] >= row["at"] - window]
        ring = slow_ring([row["payer"], row["receiver"]], lambda entity, rows=recent: neighbours(entity, rows), hub)
        np.testing.assert_equal(summaries["entities"], len(ring) or np.nan)
        np.testing.assert_equal(summaries["steps to the furthest"], max(ring.values(), default=np.nan))


def every_kind(budget):
    return (
        search("ring", budget=budget, hub=8),
        search("closing", budget=budget, hub=8),
        search("closing", (PAYER,), budget=budget, direction="forward"),
        search("newest", budget=budget, fewest_steps=2),
        search("newest", budget=budget, direction="backward", similar=1),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_searches_that_are_cut_short_agree_whatever_the_order_and_the_layer_of_rows(seed):
    transfers = draw_transfers(seed, accounts=60, count=900)
    transfers = transfers.with_columns(payer=pl.when(pl.col("id") % 3 == 0).then(0).otherwise("payer"))
    shuffled = transfers.sample(fraction=1, shuffle=True, seed=seed)
    outdated = shuffled.head(600).with_columns(receiver=pl.when(pl.col("id") % 7 == 0).then(1).otherwise("receiver"))
    layered = grow(grow(empty_graph(LAYOUT), outdated).compacted(), shuffled.filter(pl.col("id") % 7 == 0))
    layered = grow(layered, shuffled.tail(300))
    at_once = grow(empty_graph(LAYOUT), transfers).compacted()
    part = Structure(searches=every_kind(100)).part(CONTEXT, None)
    wanted = part.summarize(at_once, examples_of(at_once, transfers))
    np.testing.assert_array_equal(part.summarize(layered, examples_of(layered, transfers.reverse()))[::-1], wanted)

    newest = transfers.sort("at").tail(1)
    before = grow(empty_graph(LAYOUT), transfers.join(newest, "id", "anti")).compacted()
    unstored = grow(before, newest).walking_as(before)
    np.testing.assert_array_equal(part.summarize(unstored, examples_of(unstored, newest)), wanted[newest["id"]])


def test_work_is_bounded_at_a_hub():
    transfers = draw_transfers(0, accounts=5000, count=60_000).with_columns(
        payer=pl.when(pl.col("id") % 2 == 0).then(0).otherwise("payer"), at=pl.col("id")
    )
    graph = grow(empty_graph(LAYOUT), transfers).compacted()
    searches = as_arrays(CONTEXT, every_kind(512), labelled=[False] * 5)
    work = run_searches(CONTEXT, searches, graph, examples_of(graph, transfers.tail(50)))[:, :, WORK]
    assert 512 <= work.max() < 2 * 512 + 150


def test_a_stored_plan_and_some_of_its_columns_give_the_same_numbers():
    family = Structure(searches=every_kind(512))
    assert Structure.restored(json.loads(json.dumps(family.stored()))) == family
    transfers = draw_transfers(0)
    graph = grow(empty_graph(LAYOUT), transfers).compacted()
    examples = examples_of(graph, transfers)
    whole = family.part(CONTEXT, None).summarize(graph, examples)
    np.testing.assert_array_equal(family.part(CONTEXT, [1, 17, 18]).summarize(graph, examples), whole[:, [1, 17, 18]])


def test_an_ignored_relation_is_not_read():
    one = search("newest", direction="backward", similar=1)
    no_links = replace(CONTEXT.visibility, ignored=(int(LAYOUT.relation_of[1, RECEIVER]),))
    context = replace(CONTEXT, visibility=no_links)
    assert all(np.isnan(summaries["steps"]) for *_, summaries in results(draw_transfers(0), one, context=context))


# What follows uses the random writes of `slow_graph`: versions, late links, arrivals and rows that come with a parent.
VERSIONED = Context(
    visibility=versions.VISIBILITY, encoding=versions.ENCODING, label="label", outputs=("label",), label_times=False
)
LINK_NUMBERS = {versions.LAYOUT.link_name(link): link for link in range(len(versions.LAYOUT.links))}


def slow_children(slow, example, now, parent, name):
    direct = slow.direct_limit(example, now) if parent == example else now
    return [row for row, _ in slow.children(parent, *name.split("."), now, direct)]


def parent_table(name):
    table, column = name.split(".")
    return next(link.table for link in VERSIONED_SCHEMA.tables[table].links if link.name == column)


@pytest.mark.parametrize(
    "pairs",
    [
        [("logins.device", "logins.user")],
        [("orders.device", "orders.user")],
        [("orders.device", "orders.refund"), (None, "refunds.user")],
    ],
    ids=["edges", "a link that is filled in later", "a late link and a parent"],
)
def test_a_ring_and_its_labels_see_what_the_rule_says(case, pairs):  # noqa: F811
    slow, graphs = case
    connections = tuple(Connection(LINK_NUMBERS.get(first, ITSELF), LINK_NUMBERS[second]) for first, second in pairs)
    ends = LINK_NUMBERS["orders.user"], LINK_NUMBERS["orders.device"]
    part = Structure(searches=(Search(kind="ring", ends=ends, connections=connections, budget=4096),)).part(
        VERSIONED, [0, 4, 5]
    )
    questions = versions.asked(slow)
    wanted = []
    for example, now in questions:

        def others(entity, name, example=example, now=now):
            rows = slow_children(slow, example, now, entity, name) if parent_table(name) == entity[0] else []
            return [row for row in rows if row != example]

        def neighbours_of(entity, now=now):
            met = set()
            for up, down in (*pairs, *(pair[::-1] for pair in pairs)):
                is_read = up is None and entity[0] == down.split(".")[0] and slow.is_visible(entity, now, now)
                rows = [entity] if is_read else others(entity, up) if up else []
                met |= {slow.parents(row, now).get(down.split(".")[1]) if down else row for row in rows}
            return met - {None}

        starts = [parent for link, parent in slow.parents(example, now).items() if link != "refund"]
        ring = slow_ring(starts, neighbours_of, hub=32)
        orders = {
            row for entity in ring for link in ("user", "device", "refund") for row in others(entity, f"orders.{link}")
        }
        labels = [label for row in orders if (label := slow.label(row, now)) is not None]
        wanted.append([len(ring), len(labels), sum(labels)] if ring else [np.nan] * 3)
    for graph in graphs.values():
        np.testing.assert_array_equal(part.summarize(graph, versions.as_examples(graph, questions)), wanted)


ROUTES = [
    [("orders.refund", "parent"), ("refunds.user", "parent"), ("users.last", "parent")],
    [("orders.device", "parent"), ("logins.device", "children"), ("logins.user", "parent")],
    [("orders.user", "parent"), ("users.last", "parent"), ("alerts.order", "children")],
    [("users.last", "children"), ("totals.user", "children")],
    [("checks.order", "children")],
    [("orders.refund", "parent"), ("refunds.user", "parent"), ("plans.user", "newest child")],
]


def slow_route(slow, example, now, route):
    """The rows at a route's end, each with whether it may be read."""
    rows = [(example, True)]
    for length, (name, to) in enumerate(route):
        if to == "parent":
            direct = now if length else slow.direct_limit(example, now)
            parents = {slow.parents(row, now).get(name.split(".")[1]) for row, is_read in rows if is_read} - {None}
            rows = [(row, row in slow.rows and slow.is_visible(row, now, direct)) for row in parents]
        else:
            children = [slow_children(slow, example, now, row, name) for row, _ in rows]
            rows = [(row, True) for some in children for row in (some if to == "children" else some[-1:])]
    return rows


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: " > ".join(name for name, _ in route))
def test_a_route_sees_what_the_rule_says(case, route):  # noqa: F811
    slow, graphs = case
    slots = tuple(tuple(range(start + 1, stop, 2)) for start, stop in versions.ENCODING.spans)
    family = FarTables(routes=(tuple(Step(LINK_NUMBERS[name], to) for name, to in route),), slots=slots, kept=256)
    assert FarTables.restored(json.loads(json.dumps(family.stored()))) == family
    part = family.part(VERSIONED, None)
    questions = versions.asked(slow)
    wanted = []
    for example, now in questions:
        rows = slow_route(slow, example, now, route)
        summaries = {"count": len(rows)}
        for column in "xy":
            numbers = [slow.values(row, now).get(column) for row, is_read in rows if is_read]
            numbers = [number for number in numbers if number is not None] or [np.nan]
            summaries |= {column: np.mean(numbers), f"least {column}": min(numbers), f"greatest {column}": max(numbers)}
        wanted.append([summaries[name.split(": ")[-1]] for name in part.names])
    for graph in graphs.values():
        np.testing.assert_allclose(part.summarize(graph, versions.as_examples(graph, questions)), wanted, rtol=1e-6)
