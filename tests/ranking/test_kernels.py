"""The kernels of a ranker, against slow and obvious versions."""

import math
from collections import Counter

import numba
import numpy as np
import polars as pl
import pytest
from kinds_of_ranking import KINDS, joined

from propsage.api.requests import receive
from propsage.evaluation.rankings import measure
from propsage.kernels import link_lists
from propsage.kernels.link_lists import ENTRY, NO_ROW, TIE_BITS, Layer, Lists, View
from propsage.kernels.tallies import Tally, find_best
from propsage.kernels.visibility import NEVER
from propsage.questions import keyed_nodes
from propsage.ranking import Linked
from propsage.sampling import Examples

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@numba.njit(_nrt=False)
def copy_newest(lists, key, view, room, out):
    """A kernel counts no references, so its slices cannot be returned to Python."""
    entries, count = link_lists.newest(lists, key, view, room)
    for at in range(len(entries)):
        out[at] = entries[at].other
    return len(entries), count


def layer(keys, entries):
    order = np.lexsort((entries["tie"], entries["visible"], keys))
    distinct = np.unique(keys)
    return Layer(distinct, np.append(keys[order].searchsorted(distinct), len(keys)), entries[order])


@pytest.mark.parametrize("instants", [1, 12])
def test_layered_lists_read_as_one_sorted_list(instants):
    generator = np.random.default_rng(instants)
    keys = generator.choice([0, 1, 2, 7, 900], 300)
    entries = np.zeros(300, ENTRY)
    entries["other"] = np.arange(300)
    entries["visible"] = generator.integers(instants, size=300)
    entries["tie"] = generator.integers(100, size=300) << TIE_BITS | np.arange(300)
    added, removed = generator.integers(3, size=300) == np.arange(2)[:, None]
    lists = Lists(*(layer(keys[part], entries[part]) for part in (~added, added, removed)))
    for _ in range(200):
        key, since, now, most = map(int, (generator.choice([0, 2, 3, 7, 900]), *generator.integers(1, 14, size=3)))
        view = View(now, int(generator.integers(100)) if instants == 1 else NO_ROW)
        own = np.sort(entries[(keys == key) & ~removed], order=["visible", "tie"])
        seen = own[(own["visible"] < now) & (own["tie"] >> TIE_BITS != view.own)]
        newest = np.zeros(most, np.int64)
        taken, count = copy_newest(lists, key, view, np.zeros(most, ENTRY), newest)
        assert (newest[:taken].tolist(), count) == (seen["other"][-most:].tolist(), len(seen))
        recent = seen["visible"][seen["visible"] >= since]
        assert link_lists.count_since(lists, key, since, view) == len(recent)
        assert link_lists.first_instant(lists, key, since, view) == min(recent, default=NEVER)


def test_the_best_slots_are_those_of_a_stable_sort():
    sums = np.zeros((201, 8), np.float32)
    sums[1:, 0] = np.random.default_rng(0).integers(-2, 9, 200)
    tally = Tally(np.zeros(1, np.int32), np.zeros(201, np.int32), sums, np.array([200]))
    wanted = [slot for slot in np.argsort(-sums[:, 0], kind="stable") if sums[slot, 0] > 0]
    for size in (1, 7, 64, 500):
        room = np.zeros(size, np.int64)
        assert room[: find_best(tally, 0, room)].tolist() == wanted[:size]


def test_features_equal_those_of_a_slow_pass_over_the_rows():
    kind = KINDS["window"]
    bundle = kind.model._bundle
    tables = joined(*kind.tables)
    received = receive(bundle, kind.tables[1], [])
    schema = bundle.description.schema
    everything = receive(bundle, tables, [])
    nodes = dict(
        pair for name in ("customers", "products") for pair in keyed_nodes(everything, schema, name, ()).rows()
    )
    keys = {node: key for key, node in nodes.items()}
    now = tables["purchases"]["bought_at"].cast(pl.Int64)[-100]
    links = [row for row in tables["purchases"].cast({"bought_at": pl.Int64}).to_dicts() if row["bought_at"] < now]
    of = {key: [row for row in links if key in (row["customer_id"], row["product_id"])] for key in nodes}
    products = {row["product_id"]: row for row in tables["products"].to_dicts()}
    regions = dict(tables["customers"].rows())

    ranker = bundle.description.ranker
    half_life = ranker.plan.half_lives[2]
    search = ranker.over(received.graph)
    batch = search.with_candidates(search.batch(Examples(np.array([nodes["c5"]], np.int32), np.array([now]))))
    features = search.describe(batch)
    assert np.array_equal(search.describe(batch), features, equal_nan=True), "the scratch was left as it was"

    def column(text, name):
        (at,) = (at for at, one in enumerate(ranker.features) if text in one.topic.text and one.name == name)
        return features[:, at].tolist()

    own = of["c5"]
    seeds = {row["product_id"]: 1 / (1 + (own[-1]["bought_at"] - row["bought_at"]) / half_life) for row in own}
    likeness = Counter()
    for seed, weight in seeds.items():
        for other in {row["customer_id"] for row in of[seed]} - {"c5"}:
            likeness[other] += weight / math.sqrt(len(of[other]))
    peers = [row["product_id"] for row in links if regions[row["customer_id"]] == regions["c5"]][-256:]
    items = [keys[node] for node in batch.pairs.items]
    assert set(seeds) < set(items)
    met = [[now - row["bought_at"] for row in own if row["product_id"] == item] for item in items]
    wanted = {
        ("with this product_id", "count"): list(map(len, met)),
        ("with this product_id", "age"): [min(ages, default=1e30) for ages in met],
        ("with this product_id", "faded count, half-life 3"): [
            sum(0.5 ** (age / half_life) for age in ages) for ages in met
        ],
        ("how popular", "links"): [len(of[item]) for item in items],
        ("in common", "shared"): [
            sum(likeness[other] for other in {row["customer_id"] for row in of[item]}) / likeness.total()
            for item in items
        ],
        ("customers.region", "share"): [peers.count(item) / (len(peers) + 1) for item in items],
        ("products.goods", "share"): [
            sum(weight for seed, weight in seeds.items() if products[seed]["goods"] == products[item]["goods"])
            / sum(seeds.values())
            for item in items
        ],
        ("products.price", "value"): [products[item]["price"] for item in items],
        ("purchases.quantity", "item's mean"): [
            np.mean([row["quantity"] for row in of[item][-16:]] or np.nan) for item in items
        ],
    }
    for (text, name), values in wanted.items():
        assert column(text, name) == pytest.approx(values, rel=1e-4, nan_ok=True), name


def test_metrics_equal_those_worked_out_by_hand():
    examples = Examples(np.zeros(2, np.int32), np.zeros(2, np.int64))
    linked = Linked.of(examples, np.array([0, 0, 0, 0, 1]), np.array([5, 6, 7, 8, 5]))
    measured = measure(linked, np.array([[9, 5, 6], [4, -1, -1]]))
    assert measured["map"] == pytest.approx([(1 / 2 + 2 / 3) / 3, 0])
    assert measured["mrr"] == pytest.approx([1 / 2, 0])
    assert measured["recall"] == pytest.approx([2 / 4, 0])
    assert measured["ndcg"] == pytest.approx([(1 / math.log2(3) + 1 / 2) / (1 + 1 / math.log2(3) + 1 / 2), 0])
