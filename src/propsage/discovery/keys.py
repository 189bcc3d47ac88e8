"""Which columns identify a table's rows."""

import polars as pl

from propsage.discovery import names, time_names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.names import Affinity
from propsage.discovery.profiles import Column
from propsage.errors import DataError
from propsage.tables import squash
from propsage.values import as_keys
from propsage.values.text import KEY_SEPARATOR

ENOUGH_ROWS = 20  # with fewer, a column can be unique by chance


def check_key(draft: Draft) -> None:
    """Refuse a key that is empty or repeated."""
    if len(draft.key) == 1 and (only := draft.columns[draft.key[0]]).integers is not None and only.is_unique:
        return
    keys = draft.columns[draft.key[0]].keys if len(draft.key) == 1 else as_keys(draft.frame, draft.key)
    place = f"{draft.name}.{'+'.join(draft.key)}"
    if empty := keys.null_count():
        raise DataError(
            f"{place} is the key, but it is empty in {empty:,} of {len(keys):,} rows, first in row "
            f"{keys.is_null().arg_true()[0] + 1:,}. Fill it in, or choose another key or `key: null` in the schema."
        )
    if keys.n_unique() < len(keys):
        value = keys.filter(keys.is_duplicated())[0]
        raise DataError(
            f"{place} is the key, but {value.replace(KEY_SEPARATOR, ', ')!r} appears {int((keys == value).sum()):,} "
            "times. Remove the repeats, or choose another key or `key: null` in the schema."
        )


def _could_be_key(column: Column) -> bool:
    typed_right = column.shape in ("whole", "string") or not len(column.series)
    return typed_right and not names.is_row_number(column.name) and not (column.is_boolean and len(column.series) > 2)


def named_for_another(column: Column, drafts: Drafts) -> bool:
    own = names.names_table(column.name, column.table)
    others = (names.names_table(column.name, other) for other in drafts if other != column.table)
    return max(others, default=Affinity.NONE) > (own if own == Affinity.EXACT or names.is_id(column.name) else 0)


def _nearly_unique(column: Column, share: float) -> bool:
    return len(column.distinct) >= share * len(
        column.sample
    ) and column.series.count() - column.repeated >= share * len(column.series)


def _plain_key(draft: Draft, candidates: list[Column]) -> Column | None:
    """A column called id, or the table's name and id. It is the key even if a few rows spoil it."""
    ids = [column for column in candidates if names.is_id(column.name)]
    named = [column for column in ids if names.names_table(column.name, draft.name) == Affinity.EXACT]
    bare = [column for column in ids if not names.stem(column.name)]
    plain = [column for column in candidates if column in named or column in bare]
    if len(named) > 1:  # paper1_id and paper2_id
        plain = bare
    unique = [column for column in plain if column.is_unique]
    return next(iter(unique or [column for column in plain if _nearly_unique(column, 0.5)]), None)


def _holds_times(column: Column, draft: Draft) -> bool:
    return time_names.is_counter(column.name) or (column.name in draft.dates and not names.is_id(column.name))


def _likely_key(draft: Draft, candidates: list[Column], drafts: Drafts) -> tuple[Column, str] | None:
    own = [column for column in candidates if not named_for_another(column, drafts)]
    own = [column for column in own if not names.acts_in(column.name, draft.name)]
    own = [column for column in own if not names.pair_end(column.name) or names.names_table(column.name, draft.name)]
    first = next((column for name, column in draft.columns.items() if not names.is_row_number(name)), None)
    if first in candidates and first and names.is_id(first.name) and names.names_table(first.name, draft.name):
        own.insert(0, first)  # sprint_results.result_id may be its own key, and not a link to results
    for column in own:
        identifies = names.is_id(column.name) or names.stem(column.name) != squash(column.name)
        if identifies and names.names_table(column.name, draft.name) and column.is_unique:
            return column, "it is named after the table and every row has its own value"
    if first in own and first and not _holds_times(first, draft):
        if names.is_id(first.name):
            if first.is_unique or (len(first.series) >= 5 * ENOUGH_ROWS and _nearly_unique(first, 0.995)):
                return first, "it is the first column, an id, and every row has its own value"
        elif len(first.values) > 1 and first.is_unique and _looks_like_a_code(first):
            return first, "it is the first column and every row has its own value"
    for column in own:
        if names.is_id(column.name) and len(column.series) >= ENOUGH_ROWS and column.is_unique:
            return column, "it is an id and every row has its own value"
    return None


def _looks_like_a_code(column: Column) -> bool:
    if column.shape == "string":
        return column.mean_words <= 3
    low, high = column.full_span
    counter = high - low + 1 == len(column.series)
    return not names.is_measure(column.name) and (counter or len(column.series) >= ENOUGH_ROWS)


def find_own_key(draft: Draft, drafts: Drafts) -> None:
    """A key that is stated, or that the table shows without reference to the others."""
    if draft.stated.key is not None:
        draft.key = draft.stated.key
    else:
        linked = {name for columns, other in draft.stated.links.items() if other for name in columns}
        if draft.versions:  # each of an entity's versions has its id
            linked.add(draft.versions.entity)
        candidates = [column for column in draft.open if column.name not in linked and _could_be_key(column)]
        if plain := _plain_key(draft, candidates):
            draft.key = (plain.name,)
            draft.guess(draft.key, "is the key", "it is the table's own id and every row has its own value")
        elif likely := _likely_key(draft, candidates, drafts):
            draft.key = (likely[0].name,)
            draft.guess(draft.key, "is the key", likely[1])
    if draft.key:
        check_key(draft)


def spare_keys(draft: Draft) -> list[Column]:
    """In a table with no key yet, the columns that would do as one if another table turned out to point at them."""
    if draft.key or draft.stated.key is not None or draft.frame.height < 2:
        return []
    return [column for column in draft.open if _could_be_key(column) and column.is_unique]


def _unique_together(draft: Draft, columns: tuple[str, ...]) -> bool:
    sample = pl.DataFrame([draft.columns[name].sampled_keys for name in columns])
    if sample.n_unique() < sample.height:
        return False
    keys = as_keys(draft.frame, columns)
    return not keys.has_nulls() and keys.n_unique() == len(keys)


def leading_pair(draft: Draft) -> tuple[str, ...]:
    """The first two columns, if together they could be the key, as an order and a line number can."""
    pair = [column for column in draft.open[:2] if _could_be_key(column)]
    if len(pair) < 2 or draft.frame.height < 2 or not (names.is_id(pair[0].name) or pair[0].name in draft.linked):
        return ()
    second = pair[1].name
    numbers_rows = names.is_id(second) or second in draft.linked or names.is_sequence(second)
    columns = (pair[0].name, second)
    return columns if numbers_rows and _unique_together(draft, columns) else ()


def is_link_table(draft: Draft) -> bool:
    return len(draft.links) > 1 and draft.linked == draft.columns.keys()


def find_borrowed_key(draft: Draft) -> None:
    """Once links are known: a key that is also a link, or for the table to be scored, a pair of columns."""
    if draft.key or draft.stated.key is not None or is_link_table(draft) or not draft.open:
        return
    first = draft.open[0]
    enough = draft.frame.height >= ENOUGH_ROWS or (draft.reserved and draft.frame.height > 1)
    if first.name in draft.linked and enough and not names.acts_in(first.name, draft.name) and first.is_unique:
        draft.key = (first.name,)
        draft.guess(draft.key, "is the key", "it is the first column and each row links to a different row")
    elif draft.reserved and (pair := leading_pair(draft)):
        draft.key = pair
        draft.guess(pair, "is the key", "they are the first two columns and every row has its own pair of values")
