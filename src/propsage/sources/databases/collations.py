"""Keys that a database compares without regard to letter case or accents.

The database is asked what it holds equal, so no collation has to be known by name.
"""

import polars as pl

from propsage.schema import Collation
from propsage.sources.databases.catalog import DeclaredKeys
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Relation
from propsage.values import as_keys, collated

# From the strictest. Each comes with two spellings that it holds equal, and that the one before it does not.
_TRIALS: dict[Collation, tuple[str, str]] = {
    "any ascii case": ("a", "A"),
    "any case": ("é", "É"),
    "any case or accent": ("áâåäçéñóöšü", "aaaacenoosu"),  # some language keeps each of these apart
}
_STRICTEST_FIRST: list[Collation] = ["exact", *_TRIALS]


def _column_collation(engine: Engine, relation: Relation, column: str) -> Collation:
    """A union takes the column's collation, and so keeps one row of two spellings that are equal under it."""
    collation: Collation = "exact"
    no_rows = f"SELECT {engine.quote(column)} FROM {engine.source(relation)} AS t WHERE 1 = 0"
    for looser, (one, other) in _TRIALS.items():
        query = f"{no_rows} UNION SELECT '{one}' UNION SELECT '{other}'"
        if engine.refusal(query) or len(engine.rows(query)) > 1:
            break
        collation = looser
    return collation


def key_collation(engine: Engine, relation: Relation, key: tuple[str, ...]) -> Collation:
    """How the database compares a key. Where its text columns differ in that, the strictest of them."""
    texts = [column for column in key if relation.columns[column].family in engine.COLLATED]
    collations = [_column_collation(engine, relation, column) for column in texts]
    return min(collations, key=_STRICTEST_FIRST.index) if collations else "exact"


def keeping_apart(frame: pl.DataFrame, key: tuple[str, ...], collation: Collation) -> Collation:
    """This collation, or a stricter one if ours would join rows that the database's keeps apart."""
    if collation == "exact" or not set(key) <= set(frame.columns):
        return collation
    keys = as_keys(frame, key).unique()
    candidates = _STRICTEST_FIRST[: _STRICTEST_FIRST.index(collation) + 1]
    return next(looser for looser in reversed(candidates) if collated(keys, looser).n_unique() == len(keys))


def in_parents_spelling(
    engine: Engine, table: str, chosen: dict[str, Relation], declared: DeclaredKeys, collations: dict[str, Collation]
) -> dict[str, str]:
    """For each of a table's link columns that needs one, an expression that spells it as its parent's key is spelt.

    The database then does the join, by rules that may be wider than `collated`'s. The table's own key stays as it is.
    """
    expressions = {}
    for columns, parent in declared.links[table].items():
        if parent is None or collations[parent] == "exact":
            continue
        pairs = dict(zip(columns, declared.keys[parent], strict=True))
        joined = " AND ".join(f"p.{engine.quote(other)} = t.{engine.quote(own)}" for own, other in pairs.items())
        for own, other in pairs.items():
            if own not in declared.keys[table] and chosen[parent].columns[other].family in engine.COLLATED:
                only_match = f"CASE WHEN count(*) = 1 THEN min(p.{engine.quote(other)}) END"
                lookup = f"SELECT {only_match} FROM {engine.source(chosen[parent])} AS p WHERE {joined}"
                expressions[own] = f"coalesce(({lookup}), t.{engine.quote(own)})"
    return expressions
