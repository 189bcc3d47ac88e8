"""Label counts: what the training labels were among all the examples that share a category or a hub with this one.

The counts are made in the fit and kept on the hubs, so reading them costs the same however large a hub is, and no
later label changes them. An example reads those of the other folds. A dated one also reads only the periods that
had ended by its time, so training rows meet counts that are as out of date as later rows will.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees import hubs
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.folds import FOLDS, LABEL_COUNT_SLOTS, MOST_OUTPUTS, bounded, folds_of, read_counts, with_counts
from propsage.trees.groups import Group, GroupedPart
from propsage.trees.paths import Path, fans_out, path_name, relations_of, restored_path

_PERIODS = 16
_SLOTS = 4096  # of each tally: enough for every period, fold and output
_PRIOR_ROWS = 2  # a mean is pulled toward that of all training rows, as if by this many of them
_PLENTY = 32  # labels. A dated count stops here, as a larger one would only tell the date
_MOST_ROWS = 1_000_000  # the newest, whose labels are counted
_MOST_ENDS = 8_000_000  # that one tally counts


class Tally(NamedTuple):
    """An example reads the counts on the nodes at the end of `read`, to which others added at the end of `written`."""

    read: Path
    written: Path  # the same path; or the empty one, which keeps each label on its own row


@dataclass(frozen=True, kw_only=True)
class LabelCounts(Family):
    """A tally's slots run by period, then by fold, then by output, with the number of labels after the outputs."""

    kind: ClassVar[str] = "label counts"
    is_learned: ClassVar[bool] = True
    is_kept_on_nodes: ClassVar[bool] = True

    tallies: tuple[Tally, ...]
    prior: tuple[float, ...]  # each output's mean
    period_ends: tuple[int, ...]  # rising; none where examples have no times

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        if not training.labels_allowed or training.truth.shape[1] > MOST_OUTPUTS:
            return None
        tallies = [Tally(path, path) for path in hubs.paths_to_hubs(training)]
        tallies += [Tally(path, ()) for path in hubs.paths_to_examples(training)]
        if not tallies:
            return None
        return cls(
            tallies=tuple(tallies),
            prior=tuple(bounded(training.truth).mean(0).tolist()),
            period_ends=_period_ends(training.context, training.examples),
        )

    def refitted(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Self:
        return replace(self, period_ends=_period_ends(context, examples))

    def attach(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Graph:
        periods = self._periods_of_labels(context, graph, examples)
        counted = np.flatnonzero(periods < self.periods)[-_MOST_ROWS:]
        examples = examples.take(counted)
        labels = scipy.sparse.csr_array(np.column_stack([bounded(truth[counted]), np.ones(len(counted))]))
        firsts = (periods[counted] * FOLDS + folds_of(context, graph, examples)) * self.width
        slots = labels.indices + firsts.repeat(np.diff(labels.indptr))
        labels = scipy.sparse.csr_array((labels.data, slots, labels.indptr), (len(counted), _SLOTS))
        sums = []
        for tally in self.tallies:
            reached = hubs.incidence(context, graph, tally.written, examples, _MOST_ENDS)
            sums.append(reached.T.tocsr() @ labels[len(examples) - reached.shape[0] :])
        return with_counts(graph, LABEL_COUNT_SLOTS, scipy.sparse.hstack(sums, format="csr"))

    def part(self, context: Context, columns: Sequence[int] | None) -> GroupedPart:
        return GroupedPart((_TallyReader(context, self, number).group for number in range(len(self.tallies))), columns)

    def stored(self) -> dict[str, Any]:
        tallies = [tally._asdict() for tally in self.tallies]
        return {"tallies": tallies, "prior": self.prior, "period_ends": self.period_ends}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        tallies = (Tally(restored_path(one["read"]), restored_path(one["written"])) for one in stored["tallies"])
        return cls(tallies=tuple(tallies), prior=tuple(stored["prior"]), period_ends=tuple(stored["period_ends"]))

    @property
    def periods(self) -> int:
        return len(self.period_ends) or 1

    @property
    def width(self) -> int:
        """The slots of one period and fold."""
        return len(self.prior) + 1

    @cached_property
    def columns(self) -> np.ndarray:
        """int64 [folds, slots]: the output that each slot adds to, or -1 in the reader's own fold."""
        slots = np.arange(self.periods * FOLDS * self.width)
        is_own = slots // self.width % FOLDS == np.arange(FOLDS)[:, None]
        return np.where(is_own, -1, slots % self.width)

    def _periods_of_labels(self, context: Context, graph: Graph, examples: Examples) -> np.ndarray:
        """int64 [examples]: the first period by whose end each label was known, or one past the last."""
        rows = graph.reader(graph.versions_at(examples.nodes))
        label_times = np.maximum(rows.get("label_time"), rows.get("visible"))
        visibility = replace(context.visibility, labels=True)
        periods = np.zeros(len(examples), np.int64)
        for end in self.period_ends:
            periods += ~visibility.known_labels(examples.times, label_times, np.full(len(examples), end))
        return periods


def _period_ends(context: Context, examples: Examples) -> tuple[int, ...]:
    """Periods hold about as many examples each, and end when the labels of those are due."""
    if not context.encoding.dated:
        return ()
    lasts = np.sort(examples.times)[(np.arange(1, _PERIODS + 1) * len(examples) - 1) // _PERIODS]
    return tuple((np.unique(lasts) + context.visibility.label_delay + 1).tolist())


@dataclass(frozen=True)
class _TallyReader:
    context: Context
    plan: LabelCounts
    number: int

    @property
    def tally(self) -> Tally:
        return self.plan.tallies[self.number]

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        """Where an example has several hubs, each label may count alike, or each hub."""
        if not self.tally.written or not any(fans_out(self.context.layout, step) for step in self.tally.read):
            return ("mean",)
        extremes = ("least mean", "greatest mean") if len(self.plan.prior) == 1 else ()
        return ("mean", "mean of means", *extremes)

    @property
    def group(self) -> Group:
        context = self.context
        rows = "training rows that share it" if self.tally.written else "those in training"
        title = f"{path_name(context.layout, self.tally.read)}, {rows}"
        names = [f"{title}: {statistic} {output}" for statistic in self.statistics for output in context.outputs]
        names.append(f"{title}: count")
        source = Source(context.visibility.table, context.label, relations_of(self.tally.read))
        return Group(
            names,
            [hubs.label_source(context, self.tally.read) if self.tally.written else source] * len(names),
            self.compute,
        )

    def compute(self, graph: Graph, examples: Examples) -> np.ndarray:
        plan = self.plan
        ends = hubs.reach(self.context, graph, self.tally.read, examples)
        folds = folds_of(self.context, graph, examples)[ends.starts]
        lengths = None
        if plan.period_ends:
            ended = np.searchsorted(plan.period_ends, examples.times, "right")
            lengths = ended[ends.starts] * FOLDS * plan.width
        first = LABEL_COUNT_SLOTS.start + self.number * _SLOTS
        counts = read_counts(graph, ends.nodes, folds, first, plan.columns, lengths)
        totals = ends.pool(np.add, counts, empty=0)
        summaries = [self._means(totals)]
        if "mean of means" in self.statistics:
            means = self._means(counts)
            summaries.append(ends.pool(np.add, means) / ends.sizes[:, None])
            if "least mean" in self.statistics:
                summaries += [ends.pool(np.minimum, means), ends.pool(np.maximum, means)]
        summaries.append(np.minimum(totals[:, -1:], _PLENTY if plan.period_ends else np.inf))
        return np.hstack(summaries)

    def _means(self, counts: np.ndarray) -> np.ndarray:
        """The prior is the same for every fold. One of a fold's own would tell how many of its labels are yes."""
        return (counts[:, :-1] + _PRIOR_ROWS * np.array(self.plan.prior)) / (counts[:, -1:] + _PRIOR_ROWS)
