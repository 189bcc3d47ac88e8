"""`propsage inspect` on a SQLite database of 200 tables and 3,000 columns, with no declared keys."""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from harness import propsage_command, sized, watched

from propsage.schema import read_schema


def write_database(path: Path, tables: int, rows: int) -> set[tuple[str, str, str]]:
    """Tables of 15 columns, two of which link to earlier tables. Returns the true links."""
    random = np.random.default_rng(0)
    names = ["".join(random.choice(list("bcdfglmnprtaiou"), 8)) for _ in range(tables)]
    links = set()
    with closing(sqlite3.connect(path)) as connection, connection:
        for position, name in enumerate(names):
            parents = random.choice(names[:position], 2, replace=False) if position > 1 else []
            links |= {(name, f"{parent}_id", str(parent)) for parent in parents}
            columns = {"id": np.arange(1, rows + 1)}
            columns |= {f"{parent}_id": random.integers(1, rows + 1, rows) for parent in parents}
            columns["created_at"] = (np.datetime64("2024-01-01T00:00:00") + random.integers(0, 10**7, rows)).astype(str)
            columns["comment"] = np.char.add("left at door number ", random.integers(0, rows, rows).astype(str))
            columns |= {f"class_{n}": random.choice(["red", "green", "blue"], rows) for n in range(3)}
            columns |= {f"level_{n}": random.integers(1, 50, rows) for n in range(3)}
            columns |= {f"reading_{n}": random.normal(size=rows).round(3) for n in range(15 - len(columns))}
            connection.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            values = zip(*(column.tolist() for column in columns.values()), strict=True)
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", values)
    return links


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=sized(200, 4))
    parser.add_argument("--rows", type=int, default=sized(5000, 100), help="in each table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "wide.sqlite"
        schema = Path(folder) / "schema.yaml"
        true = write_database(database, options.tables, options.rows)
        seconds = watched(propsage_command("inspect", database, "-o", schema), quiet=True)["seconds"]
        tables = read_schema(schema).tables
    guessed = {(name, column, parent) for name, table in tables.items() for (column,), parent in table.links.items()}
    print(f"{options.tables} tables, {options.tables * 15:,} columns, {options.rows:,} rows each: {seconds:.1f} s")
    print(f"{len(guessed & true)} of {len(true)} links found, and {len(guessed - true)} false ones")


if __name__ == "__main__":
    main()
