"""A declared key is joined as its database joins it."""

import pytest

from propsage.discovery import discover
from propsage.sources import read

ICU = "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);"


def shop(database, key_type, keys, links, before=""):
    database.run(f"""
        {before} CREATE TABLE users (code {key_type} PRIMARY KEY, age int);
        CREATE TABLE sales (id int PRIMARY KEY, buyer {key_type}, FOREIGN KEY (buyer) REFERENCES users (code));
        INSERT INTO users VALUES {", ".join(f"('{key}', {age})" for age, key in enumerate(keys))};
        INSERT INTO sales VALUES {", ".join(f"({number}, '{link}')" for number, link in enumerate(links))};
    """)
    return read(database.url)


@pytest.mark.parametrize(
    ("database", "key_type", "before", "links", "collation"),
    [
        ("sqlite", "TEXT", "", ["José"], "exact"),
        ("sqlite", "COLLATE NOCASE", "", ["JOSé", "josé"], "any ascii case"),
        ("duckdb", "TEXT COLLATE NOCASE", "", ["José"], "any case"),
        ("postgresql", "text", "", ["José"], "exact"),
        ("postgresql", "citext", "CREATE EXTENSION citext;", ["JOSé", "josé"], "any ascii case"),  # in the C locale
        ("postgresql", "text COLLATE loose", ICU, ["JOSE", "Ｊosé"], "any case or accent"),  # noqa: RUF001
        ("mariadb", "varchar(9) COLLATE utf8mb4_bin", "", ["José"], "exact"),
        ("mariadb", "varchar(9) COLLATE latin1_swedish_ci", "", ["JOSÉ", "jose"], "any case"),
        ("mariadb", "varchar(9) COLLATE utf8mb4_general_ci", "", ["JOSE", "josé  "], "any case or accent"),
    ],
    indirect=["database"],
)
def test_links_are_spelt_as_the_keys_that_the_database_joins_them_to(database, key_type, before, links, collation):
    tables = shop(database, key_type, ["José", "Bo"], links, before)
    assert tables.frames["sales"]["buyer"].to_list() == ["José"] * len(links)
    schema = discover(tables).schema
    assert {name: table.collation for name, table in schema.tables.items()} == {"sales": "exact", "users": collation}
    assert read(database.url, schema).frames["sales"].equals(tables.frames["sales"])


@pytest.mark.parametrize(
    ("database", "key_type", "keys", "collation"),
    [
        ("mariadb", "varchar(9) COLLATE utf8mb4_czech_ci", ["cap", "bo"], "any case"),
        ("mariadb", "varchar(9) CHARACTER SET ascii", ["a", "b"], "any ascii case"),
        ("mariadb", "varchar(9) COLLATE utf8mb4_general_ci", ["e", "e\u0301"], "any case"),
    ],
    indirect=["database"],
)
def test_keys_that_the_database_keeps_apart_stay_apart(database, key_type, keys, collation):
    tables = shop(database, key_type, keys, keys)
    assert tables.declared["users"].collation == collation
    assert tables.frames["sales"]["buyer"].to_list() == keys
