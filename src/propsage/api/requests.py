"""The user's later data, read and added to the graph that a model remembers."""

from typing import Any

import polars as pl

from propsage import ingest, interchange, logic, sources
from propsage.bundle import Bundle
from propsage.errors import Note, SettingError
from propsage.ingest import Received
from propsage.live import replay_store
from propsage.sources.stores import split_store
from propsage.tables import Tables, conform

NO_STORE = "A model with rules cannot be served, so it cannot read a store of live rows."


def receive(bundle: Bundle, data: Any, notes: list[Note], *, labels: bool = True) -> Received:
    """The remembered graph with any store's rows in it, then the data's, and all that rules derive from those."""
    description = bundle.description
    rules = bundle.remembered.program
    graph = bundle.graph
    stored, data = split_store(data)
    replayed = None
    if stored is not None:
        if rules is not None:
            raise SettingError(NO_STORE)
        replayed = replay_store(bundle, stored, notes)
        if data is None:
            return replayed
        graph = replayed.graph
    derived: dict[str, pl.DataFrame] = {}
    if isinstance(rules, logic.RulesWithRows) and data is not None:
        files, tables = logic.split_programs(data)
        frames = _read(bundle, tables or None, notes)
        derived = logic.derive_again(rules.rules, rules.rows, logic.list_files(files, notes), frames, notes).frames
    else:
        frames = _read(bundle, data, notes)
    added = frames | derived
    if not labels:
        added = {name: frame.drop(description.question.optional(name), strict=False) for name, frame in added.items()}
    received = ingest.receive(description.ingest_plan, graph, added, notes, complete=derived)
    return Received(received.graph.compacted_if_slow(), frames, received.nodes, replayed)


def _read(bundle: Bundle, data: Any, notes: list[Note]) -> dict[str, pl.DataFrame]:
    """The data's tables, under the schema's names."""
    if data is None:
        return {}
    schema = bundle.description.schema
    if interchange.is_hetero_data(data):
        data = interchange.graph_tables(data, notes, schema.tables)[0]
    tables = sources.read(data, schema)
    notes += tables.notes
    return conformed(bundle, tables, notes)


def is_plain_tables(bundle: Bundle, data: Any) -> bool:
    """Whether `receive` would do no more than add the data's rows to the model's graph."""
    has_rules = bool(bundle.logic)
    return not (data is None or has_rules or interchange.is_hetero_data(data) or split_store(data)[0] is not None)


def conformed(bundle: Bundle, tables: Tables, notes: list[Note]) -> dict[str, pl.DataFrame]:
    """Some tables under the schema's names, with the columns that the model reads."""
    schema = bundle.description.schema
    question = bundle.description.question
    optional = {(name, column) for name in schema.tables for column in question.optional(name)}
    optional |= {(name, table.arrival) for name, table in schema.tables.items() if table.arrival}
    frames = conform(tables, schema, optional, notes)
    for name, frame in frames.items():  # an input that is filled in later may be absent, and is then empty
        inputs = question.optional(name) - question.hidden(name) - set(frame.columns)
        frames[name] = frame.with_columns(pl.lit(None, pl.String).alias(column) for column in sorted(inputs))
    return frames
