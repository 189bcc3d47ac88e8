"""Scores, vectors or summaries as users get them, a piece at a time, from this process or from workers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import polars as pl

from propsage import tasks
from propsage.arrays import spool
from propsage.bundle import Bundle
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.interrupts import raise_if_interrupted
from propsage.questions import Asked
from propsage.sampling import Examples
from propsage.scoring.outputs import run_networks, score

Wanted = Literal["scores", "vectors", "summaries"]
MakeColumns = Callable[[Bundle, Graph, Examples], list[pl.Series]]

_PIECE = 32_768


def answer(bundle: Bundle, asked: Asked, make: MakeColumns, cluster: Cluster) -> Iterator[pl.DataFrame]:
    """At least one frame, which may be empty. A whole graph's pass serves all its rows, so those are one piece."""
    count = len(asked.examples)
    share = count if cluster.alone else -(-count // (4 * cluster.workers))
    pieces = spool.spans(count, count if bundle.description.scope.whole_graph else min(_PIECE, share))
    work = partial(_of_piece, make, bundle if cluster.alone else replace(bundle, keys={}), asked.graph, asked.examples)
    for columns, piece in zip(cluster.map(work, pieces), pieces, strict=True):
        raise_if_interrupted()
        yield asked.keys[piece].hstack(columns)


def _of_piece(make: MakeColumns, bundle: Bundle, graph: Graph, examples: Examples, piece: slice) -> list[pl.Series]:
    return make(bundle, graph, examples.take(piece))


def make_columns(wanted: Wanted, bundle: Bundle, graph: Graph, examples: Examples) -> list[pl.Series]:
    """The columns of an answer that follow the key."""
    description = bundle.description
    if wanted == "scores":
        return tasks.score_columns(description.task, score(bundle, graph, examples))
    if wanted == "summaries":
        vectors = description.summarizer.summarize(graph, examples)
        names = description.summarizer.names
    else:
        vectors = run_networks(bundle, graph, examples, embed=True)
        names = [f"vector_{place}" for place in range(vectors.shape[1])]
    return [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, vectors.T, strict=True)]
