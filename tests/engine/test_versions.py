"""The sampler, the window summaries and the flood, against a slow reading of what an example may see."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from slow_graph import HOUR, KEYS, LABEL_DELAY, SCHEMA, TIMES, SlowGraph, draw_writes, links_into

from propsage import ingest, tasks
from propsage.features import Encoder, Encoding, empty_graph
from propsage.graph import ALWAYS, Visibility, plan_layout
from propsage.sampling import Examples, Sampler, Scope
from propsage.tables import Versions
from propsage.training.reach import Reach
from propsage.trees.families import Context, Training
from propsage.trees.summaries import Summarizer, plan_summaries
from propsage.trees.window_plan import choose_windows
from propsage.trees.windows import RowWindows

SEEDS = range(18)
HOPS = 3
LAYOUT = plan_layout(SCHEMA, nodes=["orders"])
VISIBILITY = Visibility(layout=LAYOUT, table=LAYOUT.numbers["orders"], labels=True, label_delay=LABEL_DELAY)


def unscaled_encoding():
    """Numbers reach the network as they are written, so that each says which write it came from."""
    encoders = []
    spans = []
    for number, table in enumerate(LAYOUT.tables):
        start = 2 * len(encoders)
        for column, kind in SCHEMA.tables[table.name].columns.items() if table.name in SCHEMA.tables else ():
            if kind == "number":
                line = (0.0, 1024.0)
                encoders.append(Encoder(number, column, kind, 2 * len(encoders), 2, knots=line, scores=line))
        spans.append((start, 2 * len(encoders)))
    no_ages = (-1,) * len(LAYOUT.tables)
    no_degrees = (-1,) * len(LAYOUT.relations)
    return Encoding(tuple(encoders), no_ages, no_degrees, tuple(spans), 2 * len(encoders), 1_000_000, dated=True)


ENCODING = unscaled_encoding()
PLAN = ingest.IngestPlan(
    schema=SCHEMA,
    layout=LAYOUT,
    dated=True,
    labels=ingest.LabelColumns(table="orders", label="label"),
    encoding=ENCODING,
    task=tasks.Task(kind="binary", classes=("false", "true")),
)
CONTEXT = Context(visibility=VISIBILITY, encoding=ENCODING, label="label", outputs=("label",), label_times=False)
DIGESTS = {
    (table.name, key): ingest.key_digests(pl.Series([str(key)]), table)
    for table in LAYOUT.tables
    for key in range(KEYS.get(table.name, 5))
}
ROW_OF_DIGEST = {int(digest[0, 0]): row for row, digest in DIGESTS.items()}
TYPES = {"x": pl.Float64, "y": pl.Float64, "label": pl.Boolean} | dict.fromkeys(["at", "loaded", "done"], pl.Datetime)


def as_frame(rows):
    return pl.DataFrame([pl.Series(name, [row[name] for row in rows], TYPES.get(name, pl.Int64)) for name in rows[0]])


def find(graph, rows):
    return graph.find(np.concatenate([DIGESTS[row] for row in rows]))


def rows_of(graph, nodes):
    return [ROW_OF_DIGEST[digest] for digest in graph.reader(nodes).get("digest")[:, 0].tolist()]


def replayed(graph, writes):
    for write in writes:
        name = write.table
        frame = as_frame(write.rows)
        received = None if write.received is None else np.full(frame.height, write.received)
        if write.action == "remove":
            nodes = find(graph, [(name, row["id"]) for row in write.rows])
            graph = ingest.remove_rows(graph, nodes[graph.has_rows(nodes)])
        elif write.action == "amend":
            graph = ingest.amend(PLAN, graph, name, frame, [], received)
        elif received is None:
            graph = ingest.receive(PLAN, graph, {name: frame}, []).graph
        else:
            restart = {name: np.full(frame.height, write.restart)}
            graph = ingest.receive(PLAN, graph, {name: frame}, [], received={name: received}, restart=restart).graph
    return graph


def built_for_a_fit(writes):
    """All at once, from each row's whole values after each write, which is how a store gives them."""
    logs = {name: {} for name in SCHEMA.tables}
    for write in writes:
        log = logs[write.table]
        for values in write.rows:
            key = values["id"]
            if write.action == "remove":
                log.pop(key, None)
            elif write.action == "receive" or key in log:
                before = log[key][-1][1] if key in log else {}
                if write.action == "receive" and "label" in before and values["label"] is None:
                    values = values | {"label": before["label"]}
                earlier = [] if write.restart else log.get(key, [])
                log[key] = [*earlier, (write.received or ALWAYS, before | values)]
    frames = {}
    versions = {}
    for name, log in logs.items():
        if not log:
            continue
        frames[name] = as_frame([history[-1][1] for history in log.values()])
        earlier = [(place, *entry) for place, history in enumerate(log.values()) for entry in history[:-1]]
        versions[name] = Versions(
            received=np.array([history[-1][0] for history in log.values()]),
            earlier=as_frame([values for _, _, values in earlier]) if earlier else frames[name].clear(),
            earlier_rows=np.array([place for place, _, _ in earlier], np.int64),
            earlier_received=np.array([received for _, received, _ in earlier], np.int64),
        )
    tables = ingest.parse_tables(frames, PLAN, versions, [])
    return ingest.add_tables(empty_graph(LAYOUT), tables, PLAN, [])[0].compacted()


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    """The slow graph, and the graphs that must agree with it."""
    chance = random.Random(request.param)
    always_received = request.param % 2 == 0  # a store records an arrival for every write
    writes = draw_writes(chance, 30, always_received=always_received)
    in_base = chance.randrange(len(SCHEMA.tables), len(writes) + 1)
    layered = replayed(replayed(empty_graph(LAYOUT), writes[:in_base]).compacted(), writes[in_base:])
    graphs = {"layered": layered, "compacted": layered.compacted()}
    if always_received:
        graphs["for a fit"] = built_for_a_fit(writes)
    return SlowGraph(writes), graphs


def asked(slow):
    """Each order at its own time, and as of a later one."""
    orders = [(row, slow.times(row)[0]) for row in slow.rows if row[0] == "orders"]
    return [*orders, *((row, time + HOUR * (1 + row[1] % 3)) for row, time in orders)]


def as_examples(graph, questions):
    return Examples(find(graph, [row for row, _ in questions]), np.array([now for _, now in questions]))


def numbers_of(slow, row, now):
    values = slow.values(row, now) if row in slow.rows else {}
    return {values.get("x"), values.get("y")} - {None}


def slow_subgraph(slow, example, now):
    """Its edges, each with the numbers that it carries; and the numbers and the label that are read of each row."""
    readable = {example: True}
    edges = Counter()
    frontier = [example]
    for _ in range(HOPS):
        met = {}
        for target in frontier:
            direct = slow.direct_limit(example, now) if target == example else now
            for parent in slow.parents(target, now).values() if readable[target] else ():
                edges[target, parent, None] += 1
                met[parent] = slow.is_visible(parent, now, direct)
            for name, link in links_into(target[0]):
                children = slow.children(target, name, link, now, direct)
                for row, far in children[-1:] if SCHEMA.tables[name].history else children:
                    edges[target, far, slow.values(row, now)["x"] if name == "logins" else None] += 1
                    met[far] = slow.is_visible(far, now, direct)
        frontier = [row for row in met if row not in readable]
        readable = met | readable
    inputs = {}
    for row, is_readable in readable.items():
        label = slow.label(row, now) if is_readable and row in slow.rows and row != example else None
        inputs[row] = numbers_of(slow, row, now) if is_readable else set(), label
    return edges, inputs


def sampled_subgraph(graph, example, now):
    scope = Scope(hops=HOPS, whole_graph=False, fanout=(1000,), budget=10**6)
    sampler = Sampler(
        graph=graph, visibility=VISIBILITY, scope=scope, encoding=ENCODING, levels=(), layers=HOPS, outputs=1
    )
    batch = sampler.batch(as_examples(graph, [(example, now)]))
    rows = rows_of(graph, batch.nodes)
    links = batch.topology.edges
    channels = batch.topology.channels.entries
    is_number = channels.slots >= len(LAYOUT.relations)
    carried = dict(zip(channels.rows[is_number].tolist(), channels.values[is_number].tolist(), strict=True))
    edges = Counter(
        (rows[target], rows[source], carried.get(edge))
        for edge, (target, source) in enumerate(zip(links.rows, links.slots, strict=True))
    )
    features = batch.features.entries
    labels = batch.labels.entries
    inputs = {}
    for place, row in enumerate(rows):
        numbers = features.values[(features.rows == place) & (features.slots % 2 == 1)]
        label_slots = labels.slots[labels.rows == place].tolist()
        inputs[row] = set(numbers.tolist()), 0 in label_slots if label_slots else None
    return edges, inputs


def test_the_sampler_sees_what_the_rule_says(case):
    slow, graphs = case
    for example, now in asked(slow):
        wanted = slow_subgraph(slow, example, now)
        for name, graph in graphs.items():
            assert sampled_subgraph(graph, example, now) == wanted, (name, example, now)


def slow_summaries(slow, example, now):
    """By name: the numbers of the example and its parents, and the counts and means of the rows that link to them."""

    def mean(rows, read):
        numbers = [number for row in rows if (number := read(row)) is not None]
        return np.mean(numbers) if numbers else np.nan

    def summarize(title, name, rows):
        means = {}
        for column in ["x", "y"] if SCHEMA.tables[name].known else ["x"]:
            means[f"{title}: {column}"] = mean(rows, lambda row, column=column: slow.values(row, now)[column])
        if name == "orders" and title != "orders":
            means[f"{title}: known label"] = mean(rows, lambda row: None if row == example else slow.label(row, now))
        return means

    direct = slow.direct_limit(example, now)
    summaries = summarize("orders", "orders", [example])
    for title, anchor in {"orders": example, **slow.parents(example, now)}.items():
        if anchor != example and anchor[0] in SCHEMA.tables:
            is_read = anchor in slow.rows and slow.is_visible(anchor, now, direct)
            summaries |= summarize(title, anchor[0], [anchor] if is_read else [])
        for name, link in links_into(anchor[0]):
            rows = [row for row, _ in slow.children(anchor, name, link, now, direct if anchor == example else now)]
            summaries[f"{title} > {name}.{link}: count"] = len(rows)
            summaries |= summarize(f"{title} > {name}.{link}, last 256", name, rows)
            if SCHEMA.tables[name].history:
                in_force = [row for row in rows[-1:] if slow.is_visible(row, now, now)]
                summaries |= summarize(f"{title} > {name} in force", name, in_force)
    return summaries


@pytest.fixture(scope="module")
def windows():
    anchors, relations = choose_windows(empty_graph(LAYOUT), VISIBILITY, np.empty(0, np.int32))
    slots = tuple(tuple(range(start + 1, stop, 2)) for start, stop in ENCODING.spans)
    return RowWindows(anchors=anchors, windows=relations, slots=slots).part(CONTEXT, None)


def test_the_window_summaries_see_what_the_rule_says(case, windows):
    slow, graphs = case
    questions = asked(slow)
    made = {name: windows.summarize(graph, as_examples(graph, questions)) for name, graph in graphs.items()}
    for (example, now), numbers in zip(questions, made["layered"], strict=True):
        by_name = dict(zip(windows.names, numbers.tolist(), strict=True))
        wanted = slow_summaries(slow, example, now)
        assert {name: by_name[name] for name in wanted} == pytest.approx(wanted, nan_ok=True), (example, now)
    for name, summaries in made.items():
        np.testing.assert_array_equal(summaries, made["layered"], err_msg=name)


def every_family(slow, graph):
    """All the summaries that a fit would plan on a compacted graph, and its labelled examples with their labels."""
    questions = sorted(((row, slow.times(row)[0]) for row in slow.rows if row[0] == "orders"), key=lambda pair: pair[1])
    examples = as_examples(graph, questions)
    truth = np.array([[bool(slow.rows[row][-1].values["label"])] for row, _ in questions], np.float32)
    readable = Reach(graph, VISIBILITY, TIMES[-1] + HOUR).rows
    training = Training(
        context=CONTEXT, graph=graph, readable=readable, examples=examples, truth=truth, labels_allowed=True
    )
    return Summarizer(CONTEXT, plan_summaries(training)), questions, truth


def test_every_family_of_summaries_is_the_same_in_a_fit_and_in_a_replay(case):
    slow, graphs = case
    summarizer, trained, truth = every_family(slow, graphs["compacted"])
    made = []
    for graph in (graphs["compacted"], graphs.get("for a fit", graphs["layered"].compacted())):
        graph = summarizer.attach(graph, as_examples(graph, trained), truth)
        made.append(summarizer.summarize(graph, as_examples(graph, asked(slow))))
    assert differing(summarizer, *made) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_no_family_of_summaries_sees_a_write_that_was_received_later(seed):
    writes = draw_writes(random.Random(seed), 40, always_received=True)
    now = TIMES[6]
    earlier = [write for write in writes if (write.received or ALWAYS) <= now]
    # A deletion or a restart is meant to change the past.
    later = [write for write in writes[len(earlier) :] if write.action != "remove" and not write.restart]
    slow = SlowGraph(earlier)
    before = replayed(empty_graph(LAYOUT), earlier).compacted()
    summarizer, trained, truth = every_family(slow, before)
    before = summarizer.attach(before, as_examples(before, trained), truth)
    questions = [(row, time) for row, time in asked(slow) if max(time, slow.times(row)[1]) <= now]
    wanted = summarizer.summarize(before, as_examples(before, questions))
    after = replayed(before, later)
    for graph in (after, after.compacted()):
        changed = differing(summarizer, summarizer.summarize(graph, as_examples(graph, questions)), wanted)
        # One exception: a line that was moved to another order has that one's time, whenever it comes.
        assert [name for name in changed if not ("lines.order" in name and "since the" in name)] == []


def differing(summarizer, first, second):
    is_same = np.isclose(first, second, atol=1e-6, equal_nan=True).all(axis=0)
    return [name for name, same in zip(summarizer.names, is_same, strict=True) if not same]


def slow_flood(slow, now):
    """The numbers of every row that the visible orders lead to."""
    reached = {row for row in slow.rows if row[0] == "orders" and slow.is_visible(row, now, now)}
    crossed = set()
    waiting = list(reached)
    while waiting:
        target = waiting.pop()
        neighbours = list(slow.parents(target, now).values()) if slow.is_visible(target, now, now) else []
        for name, link in links_into(target[0]):
            for row, far in slow.children(target, name, link, now, now):
                neighbours.append(far)
                crossed |= {row} - {far}
        waiting += set(neighbours) - reached
        reached.update(neighbours)
    readable = {row for row in reached if slow.is_visible(row, now, now)} | crossed
    return {number for row in readable for number in numbers_of(slow, row, now)}


def test_the_flood_sees_what_the_rule_says(case):
    slow, graphs = case
    for now in [*TIMES[1::2], TIMES[-1] + 2 * HOUR]:
        wanted = slow_flood(slow, now)
        for name in graphs.keys() - {"layered"} if wanted else ():
            graph = graphs[name]
            cells = graph.reader(Reach(graph, VISIBILITY, now).rows).get("cells")
            assert set(cells.values[cells.slots % 2 == 1].tolist()) == wanted, (name, now)
