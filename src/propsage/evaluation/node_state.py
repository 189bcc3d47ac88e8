"""What a model's scores owe to what it keeps for each node, which an exported model is without."""

from dataclasses import replace

import numpy as np

from propsage import scoring, tasks
from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle, NodeState
from propsage.ingest import Received
from propsage.questions import Labelled, Request, already_received, examples_of
from propsage.sampling import Examples

_MOST_EXAMPLES = 4000


def measure_node_state(
    bundle: Bundle, examples: Examples, rows: Labelled | None = None, scores: np.ndarray | None = None
) -> NodeState:
    """Score some of the graph's examples with and without it. A fit gives their labelled `rows`, and their `scores`."""
    description = bundle.description
    task = description.task
    kept, bare = _without_node_state(bundle)
    if not kept or not len(examples):
        return NodeState(kept=kept)
    picks = np.sort(np.random.default_rng(0).permutation(len(examples))[:_MOST_EXAMPLES])
    examples = examples.take(picks)
    before = scoring.score(bundle, bundle.graph, examples) if scores is None else scores[picks]
    after = scoring.score(bare, bare.graph, examples)
    changes = np.abs(after - before)[:, : task.outputs].max(1) * task.scale
    measured = NodeState(
        kept=kept, rows=len(examples), mean_change=float(changes.mean()), largest_change=float(changes.max())
    )
    if rows is None:
        return measured
    question = description.question
    dates = question.judged_within(task, examples)
    score_with, score_without = (
        tasks.headline(question.judge(task, own, rows.take(picks), dates))[1] for own in (before, after)
    )
    return replace(measured, score_with=score_with, score_without=score_without)


def _without_node_state(bundle: Bundle) -> tuple[tuple[str, ...], Bundle]:
    """What the model keeps that its data could not give it again, by name; and the model without that."""
    description = bundle.description
    rows = bundle.graph.base
    bare: dict[str, np.ndarray | Ragged] = {}
    kept = []
    if (rows["partitions"] >= 0).any():
        kept.append("partitions")
        bare["partitions"] = np.full_like(rows["partitions"], -1)
    if len(rows["counts"].slots):
        kept += [family.kind for family in description.summaries if family.is_kept_on_nodes]
        bare["counts"] = Ragged.empty(len(rows), np.float32)
    labels = description.question.label_columns
    has_labels_in_data = labels is not None and labels.table in description.schema.tables
    if not has_labels_in_data and description.question.reads_labels and len(rows["labels"].slots):
        kept.append("labels from the labels file")
        bare["labels"] = Ragged.empty(len(rows), np.float32)
        if not description.question.examples_are_events:  # and so they are no rows of the data either
            listed = description.layout.owner_of == description.table
            upward = [number for number, relation in enumerate(description.layout.relations) if relation.upward]
            bundle = bundle.without(relations=[number for number in upward if listed[number]])
    return tuple(kept), replace(bundle, graph=bundle.graph.with_attached(**bare))


def measure_remembered_node_state(bundle: Bundle) -> NodeState:
    """For a model whose fit did not measure it. The examples were all fitted on, so they are not judged."""
    description = bundle.description
    graph = bundle.graph
    if not _without_node_state(bundle)[0]:
        return NodeState(kept=())
    if not description.question.reads_labels:  # it remembers no examples, so ask as `predict` would with no data
        request = Request(receive=already_received(Received(graph, {}, {})))
        asked = description.question.ask(bundle.remembered, request, [], only_unlabelled=False)
        return measure_node_state(replace(bundle, graph=asked.graph.compacted()), asked.examples)
    nodes = np.flatnonzero((graph.base["labels"].lengths > 0) & (graph.base.version_of < 0)).astype(np.int32)
    examples = examples_of(graph, description.table, nodes)
    if description.cutoff is not None:
        examples = examples.take(np.flatnonzero(examples.times > description.cutoff))
    return measure_node_state(bundle, examples)
