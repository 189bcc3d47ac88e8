"""A program's examples, as a table of labels."""

import polars as pl

from propsage.errors import DataError, Note, argument, plural
from propsage.logic import comparisons
from propsage.logic.engine import Predicate, positions
from propsage.logic.mapping import GraphMapping
from propsage.logic.tabulation import spell_keys
from propsage.logic.wording import listing
from propsage.schema import Link, TableSchema

LABEL = "label"


def examples_from(target: Predicate, first_source: int, notes: list[Note]) -> pl.DataFrame:
    """The examples in the sources from number `first_source` on.

    Atoms that are asked about come first, then examples that are given apart. Only if there are neither do the
    target's facts and denials in the background count.
    """
    rows = target.rows.filter(pl.col("file").cast(pl.Int64) >= first_source)
    if (rows["sign"] == "asked").any():
        return rows.filter(sign="asked")
    apart = rows.filter(pl.col("sign").is_in(["pos", "neg"]))
    if apart.is_empty():
        return rows
    if count := rows.height - apart.height:
        text = f"{count:,} of its facts and denials in the background are not used, as the examples are given apart"
        notes.append(Note("dropped", target.name, text, count))
    return apart


def _class_links(mapping: GraphMapping) -> dict[str, tuple[str, str]]:
    """For a target such as class(Animal, Class), a link to the animal for each class: its name -> (column, class).

    A relation has weights of its own, so each class gets its own reading of the animal. Through one link to the
    animal and another to the class, the network would have to learn their product, which takes hundreds of epochs.
    """
    return {
        f"1 where {column} is {name}": (column, name)
        for column, node_type in zip(positions(len(mapping.target)), mapping.target, strict=True)
        for name in mapping.node_types[node_type].names
    }


def as_keys(rows: pl.DataFrame, mapping: GraphMapping) -> pl.DataFrame:
    """The examples' link columns, as `schema_of` describes them."""
    keys = pl.DataFrame([spell_keys(rows[column]) for column in positions(len(mapping.target))])
    for link, (column, name) in _class_links(mapping).items():
        keys = keys.with_columns(pl.when(rows[column] == name).then("1").alias(link))
    if mapping.comparisons:
        keys = keys.with_columns(rows["example"].alias(comparisons.TABLE))
    return keys


def labelled(rows: pl.DataFrame, target: Predicate, mapping: GraphMapping, notes: list[Note]) -> pl.DataFrame:
    """A row for each distinct example: its links, and LABEL. One that has both signs is left out."""
    rows = rows.with_columns(pl.col("sign").is_in(["pos", "stated"]).alias(LABEL))
    distinct = rows.unique(["example", LABEL], keep="first", maintain_order=True)
    if count := rows.height - distinct.height:
        notes.append(
            Note("dropped", target.name, f"{plural(count, 'example repeats', 'examples repeat')} an earlier one", count)
        )
    has_both_signs = distinct["example"].is_duplicated()
    if both := distinct["example"].filter(has_both_signs).unique(maintain_order=True).to_list():
        text = (
            f"{plural(len(both), 'example is', 'examples are')} both positive and negative, and so left out: "
            f"{listing(both)}"
        )
        notes.append(Note("warning", target.name, text, len(both)))
    kept = distinct.filter(~has_both_signs)
    return as_keys(kept, mapping).with_columns(kept[LABEL])


def check_both_signs(labels: pl.DataFrame, target: Predicate) -> None:
    if not labels[LABEL].any():
        raise DataError(f"There is no positive example of {target.name}. Give some with {argument('pos', 'FILE')}.")
    if labels[LABEL].all():
        raise DataError(f"There is no negative example of {target.name}. Give some with {argument('neg', 'FILE')}.")


def schema_of(mapping: GraphMapping) -> TableSchema:
    """The schema of the table of labels."""
    columns = positions(len(mapping.target))
    tables = dict(zip(columns, mapping.target, strict=True))
    tables |= dict.fromkeys(_class_links(mapping), mapping.target[0])
    if mapping.comparisons:
        tables[comparisons.TABLE] = comparisons.TABLE
    links = tuple(Link(columns=(column,), table=table) for column, table in tables.items())
    return TableSchema(key=tuple(columns) if len(columns) > 1 else (), links=links, columns={LABEL: "boolean"})
