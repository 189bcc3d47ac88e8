"""Two rankers on the same examples: the differences of their metrics, with paired intervals."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from propsage.bundle import Bundle, Comparison, describe_ranker
from propsage.errors import DataError, Note, argument, plural
from propsage.evaluation import rankings
from propsage.evaluation.rankings import Outcome
from propsage.graph import Graph


@dataclass(frozen=True, eq=False)
class Judged:
    """One model's outcome, with its examples named so that another model's can be matched to them."""

    bundle: Bundle
    outcome: Outcome
    names: pl.DataFrame  # each example's `digest`, `time` and number of `links`, and its place as `index`

    @classmethod
    def of(cls, bundle: Bundle, graph: Graph, outcome: Outcome) -> Self:
        linked = outcome.linked
        digests = graph.reader(linked.examples.nodes).get("digest")[:, 0]
        names = pl.DataFrame({"digest": digests, "time": linked.examples.times, "links": linked.truth.lengths})
        return cls(bundle, outcome, names.with_row_index())


def compare_rankers(own: Judged, other: Judged, notes: list[Note]) -> Comparison:
    """Compare on the examples that have the same links to find for both, and that neither was fitted on."""
    question = describe_ranker(own.bundle).question
    pairs = own.names.join(other.names, ["digest", "time", "links"], maintain_order="left")
    if pairs.is_empty():
        raise DataError(f"The two models rank for none of the same examples, so {argument('against')} has no use.")
    cutoffs = [one.bundle.description.cutoff for one in (own, other) if one.bundle.description.cutoff is not None]
    later = pairs.filter(*(pl.col("time") > cutoff for cutoff in cutoffs)) if cutoffs else pairs
    if later.is_empty():
        text = "every example is in-sample for one of the models, which favours it. Compare them on later rows"
        notes.append(Note("warning", question.place, text, pairs.height))
    pairs = later if later.height else pairs
    if count := max(own.names.height, other.names.height) - pairs.height:
        text = f"the comparison leaves out {plural(count, 'example')} that only one model has, or was fitted on"
        notes.append(Note("dropped", question.place, text, count))

    places = pairs["index"].to_numpy()
    ours, theirs = (
        rankings.measure(one.outcome.linked.take(picks), one.outcome.items[picks])
        for one, picks in ((own, places), (other, pairs["index_right"].to_numpy()))
    )
    differences = {name: ours[name] - theirs[name] for name in ours}
    clusters = rankings.entity_clusters(own.bundle, own.outcome.entities[places])
    intervals = rankings.mean_intervals(question.headline, differences, clusters)
    low, high = intervals.get(question.headline, (0, 0))
    return Comparison(
        verdict="better" if low > 0 else "worse" if high < 0 else "unclear",
        rows=pairs.height,
        metrics=rankings.mean_metrics(question.headline, ours),
        other=rankings.mean_metrics(question.headline, theirs),
        differences=rankings.mean_metrics(question.headline, differences),
        intervals=intervals,
        resampled=clusters.link if clusters and intervals else None,
        slices=(),
        decisions=None,
    )
