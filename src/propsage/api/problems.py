"""What to fit, from each form that data comes in: tables, a PyG graph, a logic program, or rules over tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from propsage import discovery, interchange, logic, questions, values
from propsage.api import queries, rankings
from propsage.api.inspecting import read_with_schema
from propsage.api.requests import NO_STORE
from propsage.arrays.digests import NO_TABLE, digest_keys
from propsage.errors import DataError, Note, SettingError, argument, nearest
from propsage.graph import dated_tables
from propsage.logic import examples
from propsage.query import Written
from propsage.query.examples import AS_OF
from propsage.questions import ColumnQuestion
from propsage.schema import PartialSchema, Schema
from propsage.tables import Tables, find_column, match_name
from propsage.training import Problem

_MOST_BUDGETS = 5  # with very many entities, even a few dates give far more examples than were planned


def from_tables(
    data: Any,
    *,
    target: str | None,
    labels: Any,
    schema: Any,
    ignore: list[str],
    keep: list[str],
    time: list[str],
    label_time: str | None,
    notes: list[Note],
) -> Problem:
    """Read tables and discover their schema. The other arguments are those of `fit`."""
    if (target is None) == (labels is None):
        raise SettingError(
            f"Say what to predict with either {argument('target', 'TABLE.COLUMN')} or {argument('labels', 'FILE')}, "
            f"and not both, or else with {argument('query')}."
        )
    tables, stated = read_with_schema(data, schema, ignore, target)
    notes += tables.notes
    question: questions.Question
    if target is not None:
        question = column = _column_question(tables, target, label_time)
        labelled = tables.frames[column.table]
        given = {"ignore": ignore, "times": time, "keep": keep}
        if linked := rankings.link_question(tables, stated, (column.table, column.column), given):
            question, discovered = linked
            notes += discovered.notes
            return Problem(
                frames=tables.frames,
                schema=discovered.schema,
                question=question,
                labelled=labelled,
                versions=tables.versions,
                bookmark=tables.bookmark,
                hidden=discovered.hidden,
            )
        options: dict[str, Any] = {"target": (column.table, column.column), "label_time": column.label_time}
    else:
        labelled = questions.read_examples(labels, None, notes)
        options = {"labels": labelled, "labels_name": questions.name_of(labels, "labels")}
    discovered = discovery.discover(tables, stated, ignore=ignore, times=time, keep=keep, **options)
    notes += discovered.notes
    if target is None:
        place = options["labels_name"]
        file = discovery.discover_examples(labelled, discovered.schema, tables, place=place)
        question = questions.labels_question(file, discovered.schema)
        if unused := [
            name for name in file.columns if name not in (question.column, match_name("split", labelled.columns))
        ]:
            notes.append(Note("dropped", place, f"the columns {', '.join(unused)} are not read", len(unused)))
    return Problem(
        frames=tables.frames,
        schema=_with_two_words_as_classes(discovered.schema, question, labelled),
        question=question,
        labelled=labelled,
        versions=tables.versions,
        bookmark=tables.bookmark,
        hidden=discovered.hidden,
        kept=_singled_out(stated, discovered.schema),
    )


def from_query(data: Any, written: Written, options: queries.Options, notes: list[Note]) -> Problem:
    """Read tables, and make a query's examples from them."""
    posed = queries.pose(data, written, options, notes)
    query = posed.question.query
    labelled = posed.labelled
    if query.ahead and labelled.height > (most := _MOST_BUDGETS * options.budget):
        text = f"of its {labelled.height:,} examples, {most:,} are drawn to learn from. More effort draws more"
        notes.append(Note("dropped", posed.question.place, text, labelled.height - most))
        keys = values.as_keys(labelled, [query.key, AS_OF])
        labelled = labelled[np.sort(np.argpartition(digest_keys(keys, NO_TABLE)[:, 0], most)[:most])]
    # Without these the query could not be evaluated again, so the leak check may name them, but not leave them out.
    needed = {(column.table, column.column) for column in query.columns}
    for name, table in posed.schema.tables.items():
        needed |= {(name, link.columns[0]) for link in table.links if (name, link.name) in query.links}
    return Problem(
        frames=posed.tables.frames,
        schema=posed.schema,
        question=posed.question,
        labelled=labelled,
        versions=posed.tables.versions,
        bookmark=posed.tables.bookmark,
        hidden=posed.hidden,
        kept=_singled_out(posed.stated, posed.schema) | needed,
        statement=posed.statement,
    )


def from_hetero_data(data: Any, target: str | None, notes: list[Note]) -> Problem:
    frames, schema = interchange.graph_tables(data, notes)
    _, labelled, file = interchange.graph_labels(data, target, notes)
    return Problem(frames=frames, schema=schema, question=questions.labels_question(file, schema), labelled=labelled)


def from_program(
    paths: Sequence[Path],
    atoms: Mapping[str, Any],
    budget: logic.Budget,
    ignore: list[str],
    keep: list[str],
    notes: list[Note],
) -> Problem:
    """Ground a logic program into tables. `atoms` has its `pos` and `neg`."""
    problem = logic.read_problem(logic.list_files(paths, notes, **atoms), budget, ignore, notes)
    grounding = problem.grounding
    mapping = problem.program.mapping
    grounding.check()
    if grounding.target is None:
        raise DataError(
            f"The program has no examples. Give them with {argument('pos', 'FILE')} and {argument('neg', 'FILE')}, or "
            "beside it as exs.pl, pos.pl and neg.pl, or .f and .n files. To predict a table's column, give "
            f"{argument('target', 'TABLE.COLUMN')}."
        )
    labels = problem.labels(notes)
    examples.check_both_signs(labels, grounding.target)
    logic.note_omissions(grounding.predicates, notes)
    if not mapping.used:
        raise DataError(
            f"No usable fact says anything about the examples of {grounding.target.name}. Run inspect to see why."
        )
    schema = problem.tabulated.schema
    return Problem(
        frames=problem.tabulated.frames,
        schema=schema,
        question=questions.program_question(examples.schema_of(mapping), schema, grounding.target.name),
        labelled=labels,
        kept=problem.kept_columns(keep),
        logic=logic.pack(problem.program),
        may_be_apart=True,
    )


def with_rules(problem: Problem, paths: Sequence[Path], budget: logic.Budget, notes: list[Note]) -> Problem:
    """The problem with a table for each predicate that some rules derive from its tables."""
    question = problem.question
    context = logic.RuleContext(
        schema=problem.schema,
        target=question.table if question.examples_are_events else None,
        hidden=tuple((question.table, column) for column in sorted(question.hidden(question.table))),
        timed=question.table in dated_tables(question.graph_schema(problem.schema)),
    )
    if problem.versions and context.timed:
        raise SettingError(NO_STORE)
    derived = logic.derive(logic.list_files(paths, notes), problem.frames, context, budget, notes)
    derived.grounding.check()
    logic.note_omissions(derived.grounding.predicates, notes)
    # The user wrote these rules to say something of the label, so a strong one is named but kept.
    kept = {(name, column) for name, table in derived.tables.items() for column in table.used}
    return replace(
        problem,
        frames={**problem.frames, **derived.frames},
        schema=Schema(tables=problem.schema.tables | derived.tables),
        kept=problem.kept | kept,
        logic=logic.pack(logic.RulesWithRows(derived.rules, derived.rows)),
    )


def with_options(problem: Problem, *, keep: list[str], weight: str | None, amount: str | None) -> Problem:
    """The problem with the columns that the user keeps, and those that weigh the loss and the recall."""
    question = problem.question
    columns = problem.labelled.columns
    weight = weight and _find_beside(weight, "weight", question.table, columns)
    amount = amount and _find_beside(amount, "amount", question.table, columns)
    if weight and (weight == question.column or weight not in question.label_schema(problem.schema).columns):
        raise SettingError(
            f"{argument('weight')} names {weight}, which is the label, or a key, link or time. "
            "Name a column of numbers."
        )
    kept = problem.kept | {find_column(Tables(dict(problem.frames)), name) for name in keep}
    return replace(problem, question=replace(question, weight=weight, amount=amount), kept=kept)


def _column_question(tables: Tables, target: str, label_time: str | None) -> ColumnQuestion:
    table, column = find_column(tables, target)
    label_time = label_time and _find_beside(label_time, "label_time", table, tables.frames[table].columns)
    if label_time == column:
        raise SettingError(
            f"{argument('label_time')} names the target itself. Name the column that says when {column} was known."
        )
    return ColumnQuestion(table=table, column=column, label_time=label_time)


def _with_two_words_as_classes(schema: Schema, question: questions.Question, labelled: pl.DataFrame) -> Schema:
    """A target that is stated to be boolean may hold any two words. They are read as classes, of which one is yes."""
    table = schema.tables.get(question.table)
    if question.label_columns is None or table is None or table.columns.get(question.column) != "boolean":
        return schema
    words = values.as_categories(labelled[question.column].unique()).drop_nulls().unique()
    if len(words) != 2 or values.is_boolean(words):
        return schema
    table = table.model_copy(update={"columns": table.columns | {question.column: "category"}})
    return Schema(tables=schema.tables | {question.table: table})


def _find_beside(name: str, option: str, table: str, columns: list[str]) -> str:
    column = match_name(name, columns) or match_name(name.removeprefix(f"{table}."), columns)
    if column is None:
        raise DataError(f"{table} has no column {name!r} for {argument(option)}. {nearest(name, columns)}")
    return column


def _singled_out(stated: PartialSchema | None, schema: Schema) -> frozenset[tuple[str, str]]:
    """The columns that the user's schema names, which the leak check keeps.

    A schema that lists all of a table, as `inspect` writes it, says nothing about any one column.
    """
    named = {(name, column) for name, table in schema.tables.items() for column in table.kept}
    for given_name, given in (stated.tables if stated else {}).items():
        if (name := match_name(given_name, schema.tables)) is None:
            continue
        table = schema.tables[name]
        if given.key is None or len(given.columns) < len(table.columns):
            columns = *given.columns, *(column for link in given.links for column in link)
            named |= {(name, match_name(column, table.used) or column) for column in columns}
    return frozenset(named)
