"""`predict --append`: scores for the examples that an output lacks, added with the model's id and the time."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import import_module

import numpy as np
import polars as pl

from propsage import questions, sources
from propsage.arrays.digests import number_distinct
from propsage.bundle import Bundle, model_id
from propsage.errors import Note, SettingError, argument
from propsage.graph import Graph
from propsage.ingest import Received
from propsage.nightly.cache import Cache, Held, Origin, load_cache, save_cache
from propsage.nightly.history import MOST_PENDING, Compared, is_worth_saving, read_history
from propsage.nightly.scored import Identity, Scored
from propsage.questions import Asked
from propsage.sources.marks import MODEL_ID, SCORED_AT
from propsage.tables import Tables, match_names


@dataclass(frozen=True, kw_only=True, eq=False)
class Night:
    """One run, with the steps that it shares with any other `predict`."""

    bundle: Bundle
    origin: Origin | None  # None if the model has no folder, and so no cache
    request: questions.Request
    is_cacheable: bool  # the data is plain tables, which no rule or store adds to
    conform: Callable[[Tables, list[Note]], dict[str, pl.DataFrame]]
    answer: Callable[[Asked], Iterable[pl.DataFrame]]


def append_scores(night: Night, output: sources.Output, notes: list[Note]) -> int:
    """Score what the output lacks, and add it. Returns the number of rows that were added."""
    bundle = night.bundle
    by_key = _identity_by_key(night)
    with ThreadPoolExecutor(1) as beside, sources.appending(output, notes) as appender:
        if bundle.trees is None or bundle.trees.share < 1:
            beside.submit(import_module, "torch")  # while this thread waits for the database
        cache = load_cache(night.origin, bundle.graph) if night.is_cacheable else Cache()
        request = night.request
        scored = None
        if night.is_cacheable:
            received, scored, cache = _receive(night, cache, appender, by_key, notes)
            request = replace(request, receive=questions.already_received(received))
        asked = bundle.description.question.ask(bundle.remembered, request, notes, only_unlabelled=True)
        identity = Identity(bundle.description, tuple(asked.keys.columns))
        if scored is None or identity.columns != (by_key and by_key.columns):
            scored = Scored.read(appender, identity, bundle.graph, Held(""), identity.times_of(asked.keys))
        digests = identity.digests(asked.keys)
        firsts = number_distinct(digests)[1]
        missing = firsts[~scored.has(digests[firsts])]
        if not len(missing) and len(scored):  # a new output is made even if it is empty
            return 0
        asked = replace(asked, examples=asked.examples.take(missing), keys=asked.keys[missing])

        now = datetime.now(UTC).replace(microsecond=0)
        stamps = {MODEL_ID: pl.lit(model_id(bundle)), SCORED_AT: pl.lit(now)}
        frames = (frame.with_columns(**stamps) for frame in night.answer(asked))
        origins = bundle.description.question.key_origins(bundle.remembered)
        count = appender.add(frames, sources.Naming(identity.columns, origins, identity.lacks))
    if count > MOST_PENDING and by_key and night.is_cacheable:
        _cache_scored(night, cache, by_key, output, notes)
    return count


def _identity_by_key(night: Night) -> Identity | None:
    """How answers name their examples, if those are the rows of a table, and so nodes of the graph."""
    description = night.bundle.description
    question = description.question
    if night.request.at is not None or not question.examples_are_events:
        return None
    schema = description.ingest_plan.schema
    name, key = question.subject(schema)
    key = schema.tables[name].key if name in schema.tables else key
    if not key:
        raise SettingError(
            f"{name} has no key, so {argument('append', True)} cannot tell which of its rows have scores. "
            "Give it one, and fit again."
        )
    return Identity(description, key)


def _receive(
    night: Night, cache: Cache, appender: sources.Appender, by_key: Identity | None, notes: list[Note]
) -> tuple[Received, Scored | None, Cache]:
    """The graph with the data in it, the output's keys if those are `by_key`, and the cache as it is now saved."""
    bundle = night.bundle
    schema = bundle.description.schema
    with sources.open_tables(night.request.data, schema, notes) as opened:
        given_names = match_names(schema.tables, opened)
        tables = {name: opened[given] for name, given in given_names.items()}
        unknown = {name: rows.fetch(None)[0] for name, rows in opened.items() if name not in given_names.values()}

        def conform(frames: Mapping[str, pl.DataFrame], notes: list[Note]) -> dict[str, pl.DataFrame]:
            return night.conform(Tables({**frames, **unknown}), notes)

        schemes = {name: rows.scheme for name, rows in tables.items()}
        if schemes != {name: held.scheme for name, held in cache.tables.items()}:
            cache = Cache(tables={name: Held(scheme) for name, scheme in schemes.items()})
        graph = cache.graph or bundle.graph

        def read_scored() -> Scored | None:
            return Scored.read(appender, by_key, graph, cache.scored) if by_key else None

        with ThreadPoolExecutor(1) as beside:  # the output has a connection of its own
            reading = beside.submit(copy_context().run, read_scored)
            compared = {name: Compared.of(rows, cache.tables[name]) for name, rows in tables.items()}
        scored = reading.result()
        received, changed = read_history(bundle, cache, compared, _named(night, graph, scored), conform, notes)

    if scored is not None and (changed or _gains(scored, cache)):
        changed = replace(changed or cache, scored=scored.held_by((changed or cache).graph or bundle.graph))
    elif changed and changed.graph is not cache.graph:
        changed = replace(changed, scored=Held(""))
    if changed:
        save_cache(changed, night.origin, notes)
    return received, scored, changed or cache


def _gains(scored: Scored, cache: Cache) -> bool:
    """Whether so many of an output's keys could be cached that it is worth saving the cache for them alone."""
    return is_worth_saving(int(np.sum(scored.graph.find(scored.digests) >= 0)), len(cache.scored))


def _named(night: Night, graph: Graph, scored: Scored | None) -> np.ndarray:
    """bool [nodes]: those whose keys an answer may hold."""
    description = night.bundle.description
    question = description.question
    schema = description.ingest_plan.schema
    returned = set(question.returned_tables(schema))
    answers_with_keys = "prediction" in question.key_origins(night.bundle.remembered)  # as a ranking does
    if night.request.at is not None and not answers_with_keys:
        returned = set()
    is_named = np.zeros(len(graph.layout.tables), bool)
    is_named[[graph.layout.numbers[name] for name in returned]] = True
    named = is_named[graph.base.table]
    if scored is None or (answers_with_keys and len(returned) == 1):  # a row that has a score may yet be an answer
        return named
    return named & ~scored.nodes()


def _cache_scored(night: Night, cache: Cache, identity: Identity, output: sources.Output, notes: list[Note]) -> None:
    """After a large first run, read its keys back now, so that the next run is as quick as any."""
    graph = cache.graph or night.bundle.graph
    with sources.appending(output, notes) as appender:
        scored = Scored.read(appender, identity, graph, cache.scored)
    save_cache(replace(cache, scored=scored.held_by(graph)), night.origin, notes)
