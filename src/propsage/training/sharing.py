"""Shares summaries and boosters among a cluster's workers. The results are those of one process, to the bit."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from propsage.arrays import spool
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees import Booster, Summarizer, boost

Boost = Callable[..., Future[Booster]]

_WORTH_SHARING = 30_000  # rows. Fewer take less time than workers take to start
_PIECES_PER_WORKER = 4
_PIECE = 100_000  # examples, at most


def for_rows(cluster: Cluster, rows: float) -> Cluster:
    """The cluster, or this process alone if there is too little to share."""
    return cluster if rows >= _WORTH_SHARING else Cluster()


def summarize(
    cluster: Cluster, summarizer: Summarizer, graph: Graph, examples: Examples
) -> Iterator[tuple[slice, np.ndarray]]:
    """`summarizer.summarize` for one piece of the examples after another. Each worker takes some of the pieces."""
    cluster = for_rows(cluster, len(examples))
    size = _PIECE if cluster.alone else min(_PIECE, -(-len(examples) // (_PIECES_PER_WORKER * cluster.workers)))
    pieces = spool.spans(len(examples), size)
    calls = (partial(summarizer.summarize, graph, examples.take(piece)) for piece in pieces)
    for piece, summaries in zip(pieces, cluster.each(calls), strict=True):
        yield piece, summaries
        spool.release()


@contextmanager
def boosters(cluster: Cluster, rows: int) -> Iterator[Boost]:
    """A function like `boost`. With workers, its calls are collected, and each worker trains some as the block ends."""
    if for_rows(cluster, rows).alone:
        yield boost
        return
    calls: list[Callable[[], Booster]] = []
    futures: list[Future[Booster]] = []

    def collect(*arguments: Any, **options: Any) -> Future[Booster]:
        calls.append(partial(_train, *arguments, **options))
        futures.append(Future())
        return futures[-1]

    yield collect
    for future, booster in zip(futures, cluster.each(calls), strict=True):
        future.set_result(booster)


def _train(*arguments: Any, **options: Any) -> Booster:
    return boost(*arguments, **options).result()
