"""A program's examples, as a table of labels."""

import polars as pl

from propsage.errors import DataError, Note
from propsage.logic.engine import Predicate, listing, positions
from propsage.logic.mapping import Mapping
from propsage.logic.tabulation import spell_keys
from propsage.schema import Link, TableSchema

LABEL = "label"
_APART = pl.col("sign").is_in(["pos", "neg", "asked"])


def written_since(target: Predicate, first: int, notes: list[Note]) -> pl.DataFrame:
    """The examples in the sources from number `first` on. Those among the background count only if none come apart."""
    rows = target.rows.filter(pl.col("file").cast(pl.Int64) >= first)
    if (rows["sign"] == "asked").any():
        return rows.filter(pl.col("sign") == "asked")
    apart = rows.filter(_APART)
    if apart.is_empty():
        return rows
    if count := rows.height - apart.height:
        text = f"{count:,} of its facts and denials in the background are not used, as the examples are given apart"
        notes.append(Note("dropped", target.name, text, count))
    return apart


def _classes(mapping: Mapping) -> dict[str, tuple[str, str]]:
    """For a target such as class(Animal, Class), a link to the animal for each class: its name -> (column, class).

    A relation has weights of its own, so each class gets its own reading of the animal. Through one link to the
    animal and another to the class, the network would have to learn their product, which takes hundreds of epochs.
    """
    return {
        f"1 where {column} is {name}": (column, name)
        for column, kind in zip(positions(len(mapping.target)), mapping.target, strict=True)
        for name in mapping.sorts[kind].names
    }


def as_keys(rows: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    keys = pl.DataFrame([spell_keys(rows[column]) for column in positions(len(mapping.target))])
    return keys.with_columns(
        pl.when(rows[column] == name).then("1").alias(link) for link, (column, name) in _classes(mapping).items()
    )


def labelled(rows: pl.DataFrame, target: Predicate, mapping: Mapping, notes: list[Note]) -> pl.DataFrame:
    """A row for each distinct example: its arguments, and LABEL."""
    rows = rows.with_columns(pl.col("sign").is_in(["pos", "stated"]).alias(LABEL))
    distinct = rows.unique(["example", LABEL], keep="first", maintain_order=True)
    if count := rows.height - distinct.height:
        notes.append(Note("dropped", target.name, f"{count:,} examples repeat an earlier one", count))
    torn = distinct["example"].is_duplicated()
    if len(both := distinct["example"].filter(torn).unique(maintain_order=True)):
        text = f"{len(both):,} examples are both positive and negative, and are left out: {listing(both.to_list())}"
        notes.append(Note("warning", target.name, text, len(both)))
    kept = distinct.filter(~torn)
    return as_keys(kept, mapping).with_columns(kept[LABEL])


def check_both_signs(labels: pl.DataFrame, target: Predicate) -> None:
    for sign, wanted, option in (("positive", True, "--pos"), ("negative", False, "--neg")):
        if not (labels[LABEL] == wanted).any():
            raise DataError(f"There is no {sign} example of {target.name}. Give some with {option} FILE.")


def schema_of(mapping: Mapping) -> TableSchema:
    columns = positions(len(mapping.target))
    tables = dict(zip(columns, mapping.target, strict=True)) | dict.fromkeys(_classes(mapping), mapping.target[0])
    links = tuple(Link(columns=(column,), table=table) for column, table in tables.items())
    return TableSchema(key=tuple(columns) if len(columns) > 1 else (), links=links, columns={LABEL: "boolean"})
