"""When each value is known, as discovery infers it under many names and units."""

import pytest
from warehouse import HABITS, VOCABULARIES, Dialect, make_shop

from propsage.discovery import discover
from propsage.sources import read


def timing(schema):
    """What a schema says of when values are known, with lists of names as sets."""
    entries = {"time", "arrival", "period", "known", "late_links", "with_parent", "history", "never"}
    stated = {name: table.model_dump(include=entries, exclude_defaults=True) for name, table in schema.tables.items()}
    return {
        name: {
            entry: set(value) if entry in ("late_links", "with_parent", "never") else value
            for entry, value in table.items()
        }
        for name, table in stated.items()
        if table
    }


def renamed(value, dialect):
    if isinstance(value, dict):
        return {dialect.name(column): dialect.name(date) for column, date in value.items()}
    return set(map(dialect.name, value)) if isinstance(value, set) else dialect.name(value)


def expected_timing(shop, dialect):
    return {
        name: {entry: value if entry == "period" else renamed(value, dialect) for entry, value in table.items()}
        for name, table in shop.expected.items()
    }


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_each_habit_in_each_dialect(habit, vocabulary):
    seed = HABITS.index(habit) * len(VOCABULARIES) + VOCABULARIES.index(vocabulary)
    shop = make_shop([habit], seed)
    dialect = Dialect(vocabulary, seed)
    schema = discover(read(dialect.write(shop.tables)), target=("payments", dialect.name("is_fraud"))).schema
    assert timing(schema) == expected_timing(shop, dialect)
    assert schema.tables["users"].columns[dialect.name("age")] == "number"
