"""Which columns identify a table's rows."""

import polars as pl

from propsage.discovery import names, rounded_ids, time_names
from propsage.discovery.affinity import Affinity, NameIndex, names_table
from propsage.discovery.draft import Draft
from propsage.discovery.profiles import Column
from propsage.errors import DataError
from propsage.values import as_keys
from propsage.values.text import KEY_SEPARATOR

ENOUGH_ROWS = 20  # with fewer, a column can be unique by chance


def check_key(draft: Draft) -> None:
    """Refuse a key that is empty or repeated, or that has lost digits."""
    for name in draft.key:
        rounded_ids.check_ids(draft.columns[name])
    if len(draft.key) == 1 and draft.columns[draft.key[0]].is_unique:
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
    if names.is_row_number(column.name) or (column.is_boolean and len(column.series) > 2):
        return False
    return column.shape in ("whole", "string") or not len(column.series)


def _nearly_unique(column: Column, share: float) -> bool:
    """Whether at least a share of the rows have their own values. The sample is asked first, as that is quicker."""
    if len(column.distinct) < share * len(column.sample):
        return False
    return column.series.count() - column.repeated >= share * len(column.series)


def _plain_key(draft: Draft, candidates: list[Column]) -> Column | None:
    """A column called id, or the table's name and id. It is the key even if a few rows spoil it."""
    ids = [column for column in candidates if names.is_id(column.name)]
    named = [column for column in ids if names_table(column.name, draft.name) == Affinity.EXACT]
    bare = [column for column in ids if not names.stem(column.name)]
    plain = [column for column in candidates if column in named or column in bare]
    if len(named) > 1:  # paper1_id and paper2_id
        plain = bare
    unique = next((column for column in plain if column.is_unique), None)
    return unique or next((column for column in plain if _nearly_unique(column, 0.5)), None)


def _holds_times(column: Column, draft: Draft) -> bool:
    return time_names.is_counter(column.name) or (column.name in draft.dates and not names.is_id(column.name))


def _may_be_own(column: Column, draft: Draft, table_names: NameIndex) -> bool:
    """Whether a column's name leaves open that it identifies this table's rows, and not what they refer to."""
    if names.acts_in(column.name, draft.name):
        return False
    if names.pair_end(column.name) and not names_table(column.name, draft.name):
        return False
    return not table_names.names_another(column.name, draft.name)


def _likely_key(draft: Draft, candidates: list[Column], table_names: NameIndex) -> tuple[Column, str] | None:
    """A unique column that is named after the table, comes first or is an id, and the evidence for it."""
    first = next((column for name, column in draft.columns.items() if not names.is_row_number(name)), None)
    varied = [column for column in candidates if _nearly_unique(column, 0.995)]
    own = [column for column in varied if _may_be_own(column, draft, table_names)]
    if first and first in varied and names.is_id(first.name) and names_table(first.name, draft.name):
        own.insert(0, first)  # test_results.result_id may be its own key, and not a link to results
    for column in own:
        if names.is_id_or_code(column.name) and names_table(column.name, draft.name) and column.is_unique:
            return column, "it is named after the table and every row has its own value"
    if first and first in own and not _holds_times(first, draft):
        if names.is_id(first.name) and (first.is_unique or len(first.series) >= 5 * ENOUGH_ROWS):
            return first, "it is the first column, an id, and every row has its own value"
        if len(first.values) > 1 and first.is_unique and _looks_like_a_code(first):
            return first, "it is the first column and every row has its own value"
    for column in own:
        if names.is_id(column.name) and len(column.series) >= ENOUGH_ROWS and column.is_unique:
            return column, "it is an id and every row has its own value"
    return None


def _looks_like_a_code(column: Column) -> bool:
    if column.shape == "string":
        return column.mean_words <= 3
    low, high = column.full_span
    is_consecutive = high - low + 1 == len(column.series)
    return not names.is_measure(column.name) and (is_consecutive or len(column.series) >= ENOUGH_ROWS)


def find_own_key(draft: Draft, table_names: NameIndex) -> None:
    """Take the key that is stated, or that the table shows without reference to the others' values."""
    for column in draft.open:
        if names.is_id(column.name) and column.shape == "decimal":
            rounded_ids.check_ids(column)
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
        elif likely := _likely_key(draft, candidates, table_names):
            column, evidence = likely
            draft.key = (column.name,)
            draft.guess(draft.key, "is the key", evidence)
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
    """Whether a table holds nothing but two or more links."""
    return len(draft.links) > 1 and draft.linked == draft.columns.keys()


def find_borrowed_key(draft: Draft) -> None:
    """Once links are known: a key that is also a link, or for the table to be scored, a pair of columns."""
    if draft.key or draft.stated.key is not None or is_link_table(draft) or not draft.open:
        return
    first = draft.open[0]
    enough = draft.frame.height >= ENOUGH_ROWS or (draft.reserved and draft.frame.height > 1)
    is_plain_link = any(link.columns == (first.name,) and not link.when for link in draft.links)
    if is_plain_link and enough and not names.acts_in(first.name, draft.name) and first.is_unique:
        draft.key = (first.name,)
        draft.guess(draft.key, "is the key", "it is the first column and each row links to a different row")
    elif draft.reserved and (pair := leading_pair(draft)):
        draft.key = pair
        draft.guess(pair, "is the key", "they are the first two columns and every row has its own pair of values")
