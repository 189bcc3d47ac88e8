"""Shares summaries and boosters among a cluster's workers. The results are those of one process, to the bit."""

from collections.abc import Callable, Iterator, Sequence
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


def summarize(cluster: Cluster, summarizer: Summarizer, graph: Graph, examples: Examples) -> np.ndarray:
    """`summarizer.summarize`, with each worker taking some of the examples."""
    if cluster.alone or len(examples) < _WORTH_SHARING:
        return summarizer.summarize(graph, examples)
    pieces = spool.spans(len(examples), -(-len(examples) // (_PIECES_PER_WORKER * cluster.workers)))
    return np.concatenate(list(cluster.map(partial(_summarize_piece, summarizer, graph, examples), pieces)))


def _summarize_piece(summarizer: Summarizer, graph: Graph, examples: Examples, piece: slice) -> np.ndarray:
    return summarizer.summarize(graph, examples.take(piece))


@contextmanager
def boosters(cluster: Cluster, rows: int) -> Iterator[Boost]:
    """A function like `boost`. With workers, its calls are collected, and each worker trains some as the block ends."""
    if cluster.alone or rows < _WORTH_SHARING:
        yield boost
        return
    calls: list[Boost] = []
    futures: list[Future[Booster]] = []

    def collect(*arguments: Any, **options: Any) -> Future[Booster]:
        calls.append(partial(boost, *arguments, **options))
        futures.append(Future())
        return futures[-1]

    yield collect
    for future, booster in zip(futures, cluster.map(partial(_train, calls), spool.spans(len(calls), 1)), strict=True):
        future.set_result(booster)


def _train(calls: Sequence[Boost], piece: slice) -> Booster:
    return calls[piece.start]().result()
