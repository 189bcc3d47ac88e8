"""A model without its data: no row, no key, and nothing that is kept for a node."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from propsage import evaluation, ingest, logic
from propsage.bundle import Bundle, NodeState, Report, model_id
from propsage.errors import Note, SettingError, plural
from propsage.features import Encoder, empty_rows
from propsage.graph import Graph
from propsage.report.summary import headline_of, spell_metric
from propsage.trees.word_scores import WordScores

_TOKENS = {"category": ("value", "values"), "text": ("word", "words and pairs of words"), "list": ("item", "items")}
_PLACE = "the export"


def without_data(bundle: Bundle, report: Report) -> tuple[Bundle, Report]:
    """The model to export. Its report's notes say what it has lost, and what still tells of the data."""
    if bundle.is_exported:
        return bundle, report
    program = bundle.remembered.program
    if isinstance(program, logic.Program):
        raise SettingError(
            "A model of a logic program cannot be exported, as it scores by running that program, facts included."
        )
    state = report.node_state or evaluation.measure_remembered_node_state(bundle)
    notes = (_note_loss(state, report), *_note_keys(bundle), *_note_traces(bundle))
    exported = replace(
        evaluation.with_references(bundle),
        description=replace(bundle.description, bookmark=None),
        graph=Graph.of(bundle.graph.layout, empty_rows(bundle.graph.base["partitions"].shape[1])),
        keys=_no_rows(bundle.keys),
        logic=logic.pack(logic.RulesWithRows(program.rules, _no_rows(program.rows))) if program else {},
        id=hashlib.sha256(f"{model_id(bundle)} exported".encode()).hexdigest()[:12],
    )
    # The fit's command, its notes, and its evidence for what it hid quote values and name files.
    audit = report.audit
    if audit is not None:
        audit = replace(audit, hidden=tuple(replace(one, evidence="as the fit found") for one in audit.hidden))
    provenance = report.provenance and replace(report.provenance, command="left out of an export")
    return exported, replace(report, provenance=provenance, audit=audit, node_state=state, notes=notes)


def _no_rows(frames: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """New frames, as one that is merely emptied may still hold the buffers of its strings."""
    return {name: pl.DataFrame(schema=frame.schema) for name, frame in frames.items()}


def _note_loss(state: NodeState, report: Report) -> Note:
    if not state.kept:
        return Note("dropped", _PLACE, "it has no row or key. Given the same rows, it gives the same scores")
    text = f"it has no row or key, nor what was kept for each node: {', '.join(state.kept)}"
    if state.rows:
        rows = "remembered" if state.score_with is None else "validation"
        text += (
            f". Given the same rows, the scores of {plural(state.rows, f'{rows} example')} move by "
            f"{state.mean_change:.2g} on average and {state.largest_change:.2g} at most"
        )
    if state.score_with is not None:
        metric = headline_of(report.validation)[0]
        text += f", and their {metric} from {spell_metric(state.score_with)} to {spell_metric(state.score_without)}"
    return Note("dropped", _PLACE, text)


def _note_traces(bundle: Bundle) -> Iterator[Note]:
    """All that was learned tells of the data. These parts can be read as it."""
    description = bundle.description
    encoders = description.encoding.encoders
    for encoder in (encoder for encoder in encoders if encoder.vocabulary and not encoder.calendar):
        count = len(encoder.vocabulary)
        text = f"it still lists {plural(count, *_TOKENS[encoder.kind])}, each of which was in at least two rows"
        yield Note("warning", _place(bundle, encoder), text, count)
    if scaled := [_place(bundle, encoder) for encoder in encoders if encoder.knots and not encoder.calendar]:
        text = "it still has their quantiles, which are values of single rows, and in a small table the extremes"
        yield Note("warning", ", ".join(scaled), text)
    traces = {
        "a score for each word": any(isinstance(family, WordScores) for family in description.summaries),
        "the trees' thresholds, which lie between values that were seen": bundle.trees is not None,
        "the label's classes": bool(description.task.classes),
        "the query": description.question.text is not None,
        "the text of the rules, with any facts in their files": bool(bundle.logic),
        "the weights": True,
        "the names of tables and columns": True,
        "the means and quantiles that drift and reasons are measured against": True,
        "the report's counts, dates and averages": True,
    }
    yield Note("warning", _PLACE, f"it also holds {'; '.join(trace for trace, is_held in traces.items() if is_held)}")


def _note_keys(bundle: Bundle) -> Iterator[Note]:
    """A text column may mention keys. Short numbers are passed over, as they match some key by chance."""
    graph = bundle.graph
    layout = graph.layout
    categories = {link.parent for link in layout.links if link.category}
    tables = [table for number, table in enumerate(layout.tables) if number not in categories]
    for encoder in bundle.description.encoding.encoders:
        tokens = pl.Series(encoder.vocabulary, dtype=pl.String)
        tokens = tokens.filter(~tokens.str.contains(r"^\d{1,4}$"))
        is_key = np.zeros(len(tokens), bool)
        for table in tables if len(tokens) else ():
            for spelt in (tokens, tokens.str.to_uppercase()):
                is_key |= graph.find(ingest.key_digests(spelt, table)) >= 0
        if count := int(is_key.sum()):
            text = (
                f"it lists {plural(count, 'key')} among its {_TOKENS[encoder.kind][1]}. A fit that ignores it would not"
            )
            yield Note("warning", _place(bundle, encoder), text, count)


def _place(bundle: Bundle, encoder: Encoder) -> str:
    return f"{bundle.description.layout.tables[encoder.table].name}.{encoder.column}"
