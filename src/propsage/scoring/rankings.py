"""From examples to their ranked items: candidates, then the trees, and popular items for any places that are left."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.bundle import Bundle, describe_ranker
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.interrupts import raise_if_interrupted
from propsage.kernels.pair_history import Pairs
from propsage.questions import Asked, Shortlist
from propsage.ranking import Search
from propsage.ranking.features import Batch
from propsage.sampling import Examples
from propsage.tasks import Task

_AT_ONCE = 512  # examples whose features are held together
_PLACES = 1_000_000  # in one piece of the answer
_PIECE = 8192


@dataclass(frozen=True, eq=False)
class Ranked:
    items: np.ndarray  # int32 [examples, places]: nodes, best first, and -1 once there are no more
    scores: np.ndarray  # float64 [examples, places]: falling, and 0 for an item that was no candidate
    more: Sequence[pl.Series] = ()  # further columns, with a value for each place that is filled


MakeRanked = Callable[[Bundle, Examples, Shortlist], Ranked]


def search_of(bundle: Bundle, graph: Graph) -> Search:
    return describe_ranker(bundle).ranker.over(graph)


def searches(
    bundle: Bundle, search: Search, examples: Examples, wanted: Shortlist
) -> Iterator[tuple[Search, np.ndarray]]:
    """The search as it is limited for some of the examples, and their places, a few at a time."""
    question = describe_ranker(bundle).question
    groups = [np.arange(len(examples))]
    if question.window is not None:  # the items that are allowed may differ between dates
        groups = [np.flatnonzero(examples.times == time) for time in np.unique(examples.times)]
    for group in filter(len, groups):
        allowed = question.allowed(search.graph, int(examples.times[group].max()))
        limited = search.limited(repeats=wanted.repeats, allowed=allowed, among=wanted.among)
        yield from ((limited, group[span]) for span in spool.spans(len(group), _AT_ONCE))


def score_pairs(bundle: Bundle, features: np.ndarray) -> np.ndarray:
    """float64 [pairs], from 0 to 1."""
    assert bundle.trees is not None
    return as_scores(bundle.description.task, bundle.trees.forests[0][0].outputs(features)[:, 0])


def as_scores(task: Task, outputs: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-(task.slope * outputs + task.shift).clip(-100, 100)))


def rank(bundle: Bundle, examples: Examples, wanted: Shortlist) -> Ranked:
    """Rank items for some entities or rows, which the shortlist's graph need not know."""
    top = wanted.top
    ranked = Ranked(np.empty((len(examples), top), np.int32), np.empty((len(examples), top)))
    for search, places in searches(bundle, search_of(bundle, wanted.graph), examples, wanted):
        batch = search.with_candidates(search.batch(examples.take(places)))
        own = in_order(search, batch, score_pairs(bundle, search.describe(batch)), top)
        ranked.items[places] = own.items
        ranked.scores[places] = own.scores
    return ranked


def in_order(search: Search, batch: Batch, scores: np.ndarray, top: int) -> Ranked:
    """Each example's best candidates, of which the first proposed wins a tie, and then popular items."""
    ranked = _best(batch.pairs, scores, top)
    short = np.flatnonzero(ranked.items[:, -1] < 0)
    if len(short):
        search.pad(batch, short, ranked.items)
    return ranked


def _best(pairs: Pairs, scores: np.ndarray, top: int) -> Ranked:
    lengths = np.diff(pairs.offsets)
    is_filled = np.arange(max(lengths.max(), top)) < lengths[:, None]
    items = np.full(is_filled.shape, -1, np.int32)
    items[is_filled] = pairs.items
    spread = np.zeros(is_filled.shape)
    spread[is_filled] = scores
    order = np.argsort(-spread, axis=1, kind="stable")[:, :top]
    return Ranked(np.take_along_axis(items, order, 1), np.take_along_axis(spread, order, 1))


def as_columns(ranked: Ranked, wanted: Shortlist) -> tuple[np.ndarray, list[pl.Series]]:
    """For each place that is filled: its example, and the columns of an answer that follow the key."""
    assert wanted.find_keys is not None
    owners, places = np.nonzero(ranked.items >= 0)
    rank = pl.Series("rank", places + 1, pl.Int64)
    items = wanted.find_keys(ranked.items[owners, places]).alias("prediction")
    return owners, [rank, items, pl.Series("score", ranked.scores[owners, places]), *ranked.more]


def answer(bundle: Bundle, asked: Asked, make: MakeRanked, cluster: Cluster) -> Iterator[pl.DataFrame]:
    """At least one frame, which may be empty, with a row for each place of each example."""
    wanted = asked.shortlist
    assert wanted is not None
    examples = describe_ranker(bundle).question.askers(asked)
    share = len(examples) if cluster.alone else -(-len(examples) // (4 * cluster.workers))
    pieces = spool.spans(len(examples), max(1, min(_PIECE, share, _PLACES // wanted.top)))
    sent = bundle if cluster.alone else replace(bundle, keys={})
    work = partial(_rank_piece, make, sent, examples, replace(wanted, find_keys=None))
    for ranked, piece in zip(cluster.map(work, pieces), pieces, strict=True):
        raise_if_interrupted()
        owners, columns = as_columns(ranked, wanted)
        yield asked.keys[piece][owners].hstack(columns)


def _rank_piece(make: MakeRanked, bundle: Bundle, examples: Examples, wanted: Shortlist, piece: slice) -> Ranked:
    return make(bundle, examples.take(piece), wanted)
