"""From tables and a question that ranks to that question and its examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from propsage import discovery
from propsage.errors import Note, SettingError, argument
from propsage.graph import UNKNOWN
from propsage.ingest import Received
from propsage.query import Query, Statement, examples
from propsage.query.evaluating import Entities
from propsage.query.extent import Clock, Pace, times_of
from propsage.questions import NODE, LinkQuestion, MissingLinks, Question, keyed_nodes
from propsage.questions.ranking_queries import RankingQuery
from propsage.schema import Discovery, PartialSchema, Schema
from propsage.tables import Tables


def link_question(
    tables: Tables, stated: PartialSchema | None, target: tuple[str, str], options: Mapping[str, Any]
) -> tuple[LinkQuestion, Discovery] | None:
    """The question and the schema, if the target is a link that has more than two values. `options` are discovery's."""
    name, column = target
    series = tables.frames[name][column]
    if series.dtype == pl.Boolean or (not series.dtype.is_nested() and series.drop_nulls().n_unique() <= 2):
        return None
    if not discovery.is_link(tables, stated, target, **options):
        return None
    discovered = discovery.discover(tables, stated, examples_table=name, **options)
    links = [link for link in discovered.schema.tables[name].links if link.columns == (column,) and not link.when]
    if not links:
        return None
    return LinkQuestion(table=name, column=column, parent=links[0].table), discovered


def missing_links(
    bound: Query, built: Received, schema: Schema, unread: frozenset[tuple[str, str]], options: Any, notes: list[Note]
) -> tuple[MissingLinks, pl.DataFrame, Statement]:
    """The question, and each entity that has links, with their number as its label."""
    if options.as_of is not None:
        raise SettingError(
            f"With no window, a ranking is of links that are missing now, so give no {argument('as_of')}."
        )
    graph = built.graph
    question = MissingLinks(
        table=bound.entity, column=examples.LABEL, query=bound, unread=unread, clock=_clock(bound, built)
    )
    keys = keyed_nodes(built, schema, bound.entity, (bound.key,))
    assert keys is not None
    nodes = keys[NODE].to_numpy(writable=True)
    counts = question.links(graph).filter("counts").group_by("entity").agg(pl.col("item").n_unique())
    keys = keys.filter(Entities(bound, graph, nodes).qualify(question.present(graph, notes)))
    labelled = keys.join(
        counts.rename({"item": examples.LABEL}), left_on=NODE, right_on="entity", maintain_order="left"
    )
    labels = labelled[examples.LABEL].cast(pl.Float64).to_numpy()
    return question, labelled.drop(NODE), examples.state_rows(bound, np.full(len(labels), UNKNOWN), labels)


def links_file(question: RankingQuery, built: Received, schema: Schema, labelled: pl.DataFrame) -> pl.DataFrame:
    """The examples with a row for each item that they link to, whose key is the label."""
    truth = question.answers(built.graph, question.labelled_examples(built.graph, labelled)).truth
    keys = keyed_nodes(built, schema, question.items, (question.item_key,))
    assert keys is not None
    named = labelled.select(question.query.key, *([examples.AS_OF] if question.query.ahead else []))
    items = keys.select(pl.first().alias(examples.LABEL), NODE)
    return (
        named[truth.rows].with_columns(pl.Series(NODE, truth.slots)).join(items, NODE, maintain_order="left").drop(NODE)
    )


def check_options(question: Question, rules: Sequence[Any], **given: Any) -> None:
    """Refuse the options of `fit` that a ranker has no use for."""
    unused = ["rules"] if rules else [argument(name) for name, value in given.items() if value not in (None, 0)]
    if unused:
        as_class = " To predict it as a class instead, make it a `category` in the schema." if not question.text else ""
        raise SettingError(f"{question.place} is answered by a ranking, which takes no {unused[0]}.{as_class}")


def _clock(bound: Query, built: Received) -> Clock | None:
    """If the links have times. The present is then just after the newest link, entity or item."""
    assert bound.ranking is not None
    layout = built.graph.layout
    names = dict.fromkeys([bound.ranking.items[0].table, bound.entity, bound.ranking.items[-1].parent])
    if not len(times_of(built.graph, next(iter(names)))):
        return None
    dated = tuple(name for name in names if layout.tables[layout.numbers[name]].dated)
    times = np.sort(np.concatenate([times_of(built.graph, name) for name in dated]))
    return Clock(tables=dated, pace=Pace.of(times, int(np.ptp(np.quantile(times, [0.1, 0.9]))) // 20), grain=None)
