"""Grows the trees again with the newest rows, once the validation rows have done their work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propsage.arrays import spool
from propsage.bundle import Bundle, Description
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.questions import Labelled
from propsage.training import selection, sharing
from propsage.training.boosting import Boosted, Plan, choose_start, grow_all, tree_rows, with_summaries
from propsage.training.dataset import Dataset
from propsage.training.drawing import draw
from propsage.training.forests import Growing, Sample, as_trees
from propsage.trees import Summarizer

_MORE_ROUNDS = 1.1  # a refit has more rows
_MANY_ROWS = 20_000  # with more, the first trees' gains can be trusted to say which summaries to do without
_KEPT_COLUMNS = 80
_COPIED_ROWS = 4096  # at a time, which fit in the processor's cache


@dataclass(frozen=True, kw_only=True, eq=False)
class Refit:
    """Trees that are being grown again, with all that their summaries have learned again."""

    description: Description
    summarizer: Summarizer  # of the trees' columns
    graph: Graph
    cutoff: int | None
    forests: tuple[Growing, ...]
    recent: Labelled  # the rows that were added and, if they have times, as many before them

    def newest(self) -> Labelled:
        """An epoch's worth of the recent rows, with their summaries."""
        description = self.description
        count = description.settings.epoch_size or len(self.recent)
        rows = draw(self.recent, count, description.task, np.random.default_rng(description.seed))
        return with_summaries(rows, self.summarizer.summarize(self.graph, rows.examples))

    def applied_to(self, bundle: Bundle) -> Bundle:
        """Wait for the trees, and put them in place of the model's own."""
        assert bundle.trees is not None
        return replace(
            bundle,
            description=replace(bundle.description, summaries=self.summarizer.families, cutoff=self.cutoff),
            graph=self.graph,
            trees=replace(as_trees(self.forests, bundle.trees.columns), share=bundle.trees.share),
        )


def start_refit(description: Description, graph: Graph, boosted: Boosted, dataset: Dataset, cluster: Cluster) -> Refit:
    """Start growing the trees again, with the rows of the gap and of the validation period too."""
    task = description.task
    split = dataset.split
    every = dataset.rows.take(np.concatenate([split.train, split.later]))
    summarizer = description.summarizer.refitted(graph, every.examples, every.truth)
    graph = summarizer.attach(graph, every.examples, every.truth)
    summarizer = summarizer.only(boosted.trees.columns)
    added = tree_rows(description, dataset.rows.take(split.later), boosted.no_share)
    rows = boosted.rows.then(added).take(slice(-description.settings.tree_rows, None))
    read = _worth_reading(description, boosted)
    inputs = _summaries(summarizer, graph, rows, read, [boosted.rows, boosted.held], cluster)
    train = Sample(inputs, rows)

    plans = [_again(plan, forest, len(read)) for plan, forest in zip(boosted.plans, boosted.forests, strict=True)]
    forests = grow_all(task, plans, train, None, choose_start(task, summarizer, train), cluster)
    is_dated = description.encoding.dated
    return Refit(
        description=description,
        summarizer=summarizer,
        graph=graph,
        cutoff=int(every.examples.times.max()) if is_dated else None,
        forests=tuple(forests),
        recent=rows.take(slice(-2 * len(added), None)) if is_dated else rows,
    )


def _worth_reading(description: Description, boosted: Boosted) -> np.ndarray:
    """Places among the trees' columns, rising."""
    columns = boosted.choice.columns
    if len(boosted.rows) <= _MANY_ROWS:
        return np.arange(len(columns))
    gains = np.sum([forest.gains for forest in boosted.forests], 0)
    best = np.argsort(-gains, kind="stable")[:_KEPT_COLUMNS]
    return np.union1d(best, columns.searchsorted(description.summarizer.linear_scores))


def _summaries(
    summarizer: Summarizer, graph: Graph, rows: Labelled, read: np.ndarray, made: Sequence[Labelled], cluster: Cluster
) -> np.ndarray:
    """float32 [rows, the trees' columns]. Those that are not `read` are zero, so LightGBM passes over them.

    What the rows in `made` carry is used again, unless the refit has changed it.
    """
    columns = np.array(summarizer.columns)
    is_read = np.isin(np.arange(len(columns)), read)
    out = spool.empty((len(rows), len(columns)), np.float32)
    is_made = np.zeros(len(rows), bool)
    for part in made:
        assert part.examples.summaries is not None
        _, here, there = np.intersect1d(rows.examples.nodes, part.examples.nodes, return_indices=True)
        for piece in spool.spans(len(here), _COPIED_ROWS):
            out[here[piece]] = np.where(is_read, part.examples.summaries[there[piece]], 0)
        is_made[here] = True
    out[~is_made] = 0
    spool.release()
    for is_row, is_column in ((~is_made, is_read), (is_made, is_read & np.isin(columns, summarizer.learned))):
        if is_row.any() and is_column.any():
            some = summarizer.only(columns[is_column].tolist())
            places = np.flatnonzero(is_row)
            for piece, summaries in sharing.summarize(cluster, some, graph, rows.examples.take(places)):
                out[np.ix_(places[piece], is_column)] = summaries
    return out


def _again(plan: Plan, forest: Growing, columns: int) -> Plan:
    """The plan of a forest that has been grown: for more rows, for some of its columns, and without haste."""
    share = max(plan.params["feature_fraction"], selection.column_share(columns))
    rounds = [round(count * plan.haste * _MORE_ROUNDS) for count in forest.rounds]
    return Plan({**plan.params, "feature_fraction": share}, rounds)
