"""When each value is known, as discovery infers it under many names and units."""

import io
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl
import pytest
import warehouse
from rich.console import Console
from warehouse import HABITS, VOCABULARIES, Dialect, make_shop

from propsage.discovery import discover
from propsage.errors import DataError, SchemaError
from propsage.report.inspection import show
from propsage.schema import Schema, write_schema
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


TARGET = ("payments", "is_fraud")


def discovered(habits, given=None, target=TARGET, **options):
    return discover(read(make_shop(habits).tables), given, target=target, **options)


@pytest.fixture(scope="module")
def crowded():
    """A shop with every habit that fits beside the others."""
    clashing = (warehouse.filled_in_later_in_the_own_row, warehouse.migrated_parents)
    shop = make_shop([habit for habit in HABITS if habit not in clashing])
    return shop, read(shop.tables)


def test_habits_do_not_disturb_each_other(crowded):
    shop, tables = crowded
    assert timing(discover(tables, target=TARGET).schema) == expected_timing(shop, Dialect("plain", 0))


def test_the_file_that_inspect_writes_says_the_same(crowded, tmp_path):
    _, tables = crowded
    declined = {"tables": {"alerts": {"arrival": None}, "dailies": {"period": None}}}
    inspected = discover(tables, declined, keep=["users.spent"]).schema
    write_schema(inspected, tmp_path / "schema.yaml")
    assert discover(tables, tmp_path / "schema.yaml").schema == inspected
    asked = discover(tables, tmp_path / "schema.yaml", target=TARGET).schema
    assert timing(asked) == timing(discover(tables, declined, keep=["users.spent"], target=TARGET).schema)
    assert (asked.tables["alerts"].arrival, asked.tables["dailies"].period) == (None, None)
    assert asked.tables["users"].columns["spent"] == "number"


def test_a_file_that_only_lists_every_kind_leaves_the_protection_on(crowded):
    _, tables = crowded
    schema = discover(tables, target=TARGET).schema
    listed = {
        name: {
            "key": table.key,
            "time": table.time,
            "links": {link.name: link.table for link in table.links},
            "columns": table.columns | table.never | ({table.arrival: "date"} if table.arrival else {}),
        }
        for name, table in schema.tables.items()
    }
    assert timing(discover(tables, {"tables": listed}, target=TARGET).schema) == timing(schema)


def test_a_log_that_a_file_lists_with_no_time_is_still_dated_by_its_stamp():
    listed = {
        "key": None,
        "time": None,
        "links": {"user_id": "users"},
        "columns": {"updated_at": "date", "tier": "category"},
    }
    changes = discovered([warehouse.change_log], {"tables": {"changes": listed}}).schema.tables["changes"]
    assert changes.known == dict.fromkeys(["user_id", "updated_at", "tier"], "updated_at")


def test_keeping_brings_back_whatever_is_hidden(crowded):
    _, tables = crowded
    hidden = discover(tables, target=TARGET).hidden
    assert all(f'keep="{entry.place}"' in entry.remedy and entry.evidence for entry in hidden)
    kept = discover(tables, target=TARGET, keep=[entry.place for entry in hidden])
    assert not {entry.place for entry in kept.hidden} & {entry.place for entry in hidden}
    assert not any(
        table.arrival or table.period or table.known or table.late_links for table in kept.schema.tables.values()
    )


def test_inspect_shows_what_is_hidden_with_its_evidence():
    show(discovered([warehouse.late_arrivals], target=None), Console(file=(screen := io.StringIO()), width=300))
    assert "alerts.loaded_at: a row is seen only after this time, its arrival, as it follows" in screen.getvalue()


def test_the_file_states_what_the_values_do_not_show():
    stated = {
        "invoices": {"known": {"on_credit": "due_at", "age": "never"}, "period": "Week", "history": "USER_ID"},
        "checks": {"arrival": "loaded_at", "late_links": "user_id"},
        "lines": {"with_parent": None},
    }
    habits = [warehouse.due_dates, warehouse.bulk_load, warehouse.lines_and_their_total]
    inferred = timing(discovered(habits, {"tables": stated}).schema)
    time = {"time": "created_at"}
    known = {"known": {"on_credit": "due_at"}, "never": {"age"}}
    assert inferred["invoices"] == time | known | {"period": "week", "history": "user_id"}
    assert inferred["checks"] == time | {"arrival": "loaded_at", "late_links": {"user_id"}}
    assert inferred["lines"] == time


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"period": "fortnight"}, "not a period"),
        ({"arrival": "loded_at"}, "Did you mean 'loaded_at'"),
        ({"late_links": ["age"]}, "'age' is not a link"),
        ({"time": None, "arrival": "loaded_at"}, "needs the table to have a time"),
        ({"known": {"age": "created_at"}}, "state its `arrival`"),
        ({"known": {"user_id": "age"}, "columns": {"age": "number"}}, "its kind must be date"),
        ({"formats": {"loaded_at": "empty before 2024-13-01"}}, "a real date"),
    ],
)
def test_a_bad_statement_is_named(stated, message):
    with pytest.raises(SchemaError, match=f"checks.*{message}"):
        discovered([warehouse.bulk_load], {"tables": {"checks": stated}})


def test_ignoring_a_date_does_not_free_what_is_filled_in_with_it():
    reviews = discovered([warehouse.filled_in_later], ignore=["reviews.closed_at"]).schema.tables["reviews"]
    assert reviews.columns == {"age": "number", "closed_at": "ignore", "verdict": "ignore", "loss": "ignore"}


def test_an_undated_question_loses_only_what_restates_its_label():
    tables = make_shop([warehouse.lifetime_totals, warehouse.filled_in_later]).tables
    inspected = discover(read(tables)).schema
    assert not any(
        table.known or table.never
        for table in discover(read(tables), inspected, target=("users", "age")).schema.tables.values()
    )
    tables["payments"] = tables["payments"].drop("created_at")
    for given in (None, Schema(tables={"users": inspected.tables["users"]})):
        users = discover(read(tables), given, target=TARGET).schema.tables["users"]
        assert users.columns == {"age": "number", "orders": "number", "spent": "number", "frauds": "ignore"}


def test_a_schema_that_leaves_a_likely_time_as_a_number_is_obeyed_with_a_warning():
    tables = read({"t": panel(month=MONTH.dt.to_string("%Y%m").cast(int))})
    stated = {"tables": {"t": {"time": None, "columns": {"month": "number"}}}}
    notes = discover(tables, stated, target=("t", "churned")).notes
    assert [note.place for note in notes if "the examples are undated" in note.text] == ["t.month"]


def test_a_date_that_is_named_as_an_arrival_may_yet_be_filled_in_later():
    tables = make_shop([warehouse.filled_in_later]).tables
    tables["reviews"] = tables["reviews"].rename({"closed_at": "received_at"})
    reviews = discover(read(tables), target=TARGET).schema.tables["reviews"]
    assert (reviews.arrival, reviews.known["verdict"]) == (None, "received_at")


def test_a_placeholder_in_a_late_link_is_as_good_as_empty():
    tables = make_shop([warehouse.later_link]).tables
    tables["payments"] = tables["payments"].with_columns(pl.col("refund_id").fill_null("0"))
    schema = discover(read(tables), target=TARGET).schema
    assert (schema.tables["payments"].late_links, schema.tables["refunds"].time) == (("refund_id",), "created_at")


@pytest.mark.parametrize("summary", [pl.len(), pl.lit("banned")])
def test_a_summary_of_most_frauds_is_never_read_though_its_source_is_not_in_the_data(summary):
    shop = make_shop([], payments=4500)
    shop.random = np.random.default_rng(0)
    shop.payments = shop.payments.gather_every(2)
    tables = {
        "payments": shop.payments,
        "users": shop.users.join(shop.per_user(shop.suspects(), None, c3=summary), "user_id"),
    }
    assert set(discover(read(tables), target=TARGET).schema.tables["users"].never) == {"c3"}


def test_the_target_and_its_label_time_are_never_hidden():
    habits = [warehouse.filled_in_later_in_the_own_row]
    inspected = discovered(habits, target=None).schema
    payments = discovered(habits, inspected, ("payments", "verdict"), label_time="closed_at").schema.tables["payments"]
    assert (payments.known, payments.columns["verdict"], payments.columns["closed_at"]) == ({}, "category", "date")


@pytest.mark.parametrize(("every", "period"), [("1s", "day"), ("1d", None)])
def test_a_labels_file_brings_its_own_clock(every, period):
    tables = make_shop([warehouse.daily_totals]).tables
    labels = tables.pop("payments").select("user_id", pl.col("created_at").dt.truncate(every), label="is_fraud")
    tables["users"] = tables["users"].with_columns(
        signed_up=date(2023, 1, 1) + pl.duration(days=pl.int_range(pl.len()) % 300)
    )
    schema = discover(read(tables), labels=labels).schema
    assert (schema.tables["dailies"].period, schema.tables["users"].time, schema.tables["users"].period) == (
        period,
        "signed_up",
        None,
    )


@pytest.mark.parametrize(("same_day", "with_parent"), [(0.7, ()), (1, ("payment_id",))])
def test_a_child_of_the_same_day_is_seen_only_if_nearly_all_are(same_day, with_parent):
    payments = make_shop([]).tables["payments"].with_columns(pl.col("created_at").dt.date())
    waits = pl.Series(np.random.default_rng(0).random(payments.height) >= same_day).cast(int)
    children = payments.select("payment_id", created_at=pl.col("created_at") + pl.duration(days=waits))
    schema = discover(read({"payments": payments, "children": children}), target=TARGET).schema
    assert (schema.tables["children"].with_parent, schema.tables["children"].period) == (with_parent, None)


def panel(**times):
    """Users who are each observed for a few months, with the month given by expressions of its number."""
    rows = [(f"u{user}", user % 19 + step) for user in range(300) for step in range(1 + user % 5)]
    frame = pl.DataFrame(rows, ["user_id", "number"], orient="row").sample(fraction=1, shuffle=True, seed=0)
    return frame.select("user_id", **times, churned=pl.int_range(pl.len()) % 3 == 0)


NUMBER = pl.col("number")
MONTH = pl.date(2023 + NUMBER // 12, NUMBER % 12 + 1, 1)


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        ({"c2": MONTH.dt.to_string("%Y%m").cast(int)}, "YYYYMM"),
        ({"periode": MONTH.dt.to_string("%Y%m").cast(float)}, "YYYYMM"),
        ({"date": MONTH.dt.offset_by("-30y").dt.to_string("%y%m%d").cast(int)}, "YYMMDD"),
        ({"c2": MONTH.dt.to_string("%Y%m%d").cast(int)}, None),
        ({"c2": MONTH.dt.to_string("%d/%m/%Y")}, "day first"),
        ({"c2": MONTH.dt.to_string("%b %Y")}, None),
        ({"c2": MONTH.dt.epoch("s") + 0.25}, "epoch seconds"),
        ({"__source_ts_ms": MONTH.dt.epoch("ms")}, "epoch milliseconds"),
        ({"snapshot_date": MONTH.dt.epoch("d")}, "epoch days"),
        ({"year": 2000 + NUMBER}, "YYYY"),
        ({"jahr": MONTH.dt.year(), "monat": MONTH.dt.month()}, "YYYY"),
        ({"year": MONTH.dt.year(), "month": MONTH.dt.to_string("%B"), "day": pl.lit(28)}, "YYYY"),
        ({"c2": NUMBER}, "steps"),
    ],
)
def test_a_panel_is_dated_however_its_months_are_written(times, time_format):
    tables = read({"snapshots": panel(**times)})
    schema = discover(tables, target=("snapshots", "churned")).schema
    table = schema.tables["snapshots"]
    assert ((table.time, *table.time_parts), table.formats.get(table.time)) == (tuple(times), time_format)
    assert discover(tables, schema, target=("snapshots", "churned")).schema == schema


@pytest.mark.parametrize(
    "numbers",
    [
        {"phone": (1_200_000_000, 2_000_000_000)},
        {"revenue": (10**8, 10**10)},
        {"c2": (200_000, 210_000)},
        {"c2": (1990, 2020)},
    ],
)
def test_other_numbers_are_no_times(numbers):
    random = np.random.default_rng(0)
    frame = panel().with_columns(**{name: random.integers(*span, 900) for name, span in numbers.items()})
    assert discover(read({"t": frame}), target=("t", "churned")).schema.tables["t"].time is None


def test_two_equally_likely_times_stop_with_the_line_that_settles_it():
    tables = read({"t": panel(c1=MONTH, c2=MONTH.shuffle(1))})
    with pytest.raises(SchemaError, match=r"t\.c1 and t\.c2 .* tables: \{t: \{time: c1\}\}"):
        discover(tables, target=("t", "churned"))
    notes = discover(tables, {"tables": {"t": {"time": None}}}, target=("t", "churned")).notes
    assert any("the examples are undated" in note.text for note in notes)


@pytest.mark.parametrize("order", ["filtered", "shuffled", "restarting"])
def test_a_row_number_is_never_read(order):
    numbers = np.flatnonzero(np.random.default_rng(0).random(2000) < 0.7)[:900]
    orders = {
        "filtered": numbers,
        "shuffled": np.random.default_rng(0).permutation(numbers),
        "restarting": np.arange(900) % 400,
    }
    inferred = discover(read({"t": panel().with_columns(zeile=orders[order])}), target=("t", "churned"))
    assert (inferred.schema.tables["t"].columns["zeile"], [entry.place for entry in inferred.hidden]) == (
        "ignore",
        ["t.zeile"],
    )


@pytest.mark.parametrize("columns", [("prediction", "probability"), ("c1", "c2"), ("c2",)])
def test_a_table_of_scores_is_left_out_unless_it_is_kept(columns):
    tables = make_shop([]).tables
    chances = np.random.default_rng(0).random(tables["payments"].height)
    tables["t9"] = tables["payments"].select(
        "payment_id", **dict(zip(columns[::-1], [chances, chances > 0.5], strict=False))
    )
    assert set(discover(read(tables), target=TARGET).schema.tables) == {"payments", "users"}
    assert discover(read(tables), target=TARGET, keep=[f"t9.{columns[-1]}"]).schema.tables["t9"].links


@pytest.mark.parametrize(("table", "entity"), [("users", "id"), ("users_snapshot", "user_id"), ("user_history", "id")])
@pytest.mark.parametrize("ends", [True, False])
def test_a_history_stands_in_for_its_entity(table, entity, ends):
    """As dbt, Fivetran and Debezium leave it: with whole numbers for ids, and no other table of users."""
    tables = make_shop([warehouse.history]).tables
    number = pl.col("user_id").str.extract(r"x(\d+)").cast(int)
    versions = tables["user_history"].with_columns(number, pl.col("valid_to") - pl.duration(milliseconds=1))
    versions = versions.rename({"user_id": entity}).drop([] if ends else ["valid_to"])
    schema = discover(
        read({"payments": tables["payments"].with_columns(number), table: versions}), target=TARGET
    ).schema
    history = schema.tables[table]
    assert (history.key, history.time, history.history) == ((), "valid_from", entity)
    assert history.links[0].table == schema.tables["payments"].links[0].table != table
    assert "is_current" in {*history.known, *history.never}


def _damaged(frame, random):
    """A table with few rows or none, and with columns that are emptied, made constant, shuffled or made extreme."""
    frame = frame.head(random.choice([0, 1, 2, 12, 60, 1000, 1000, 1000]))
    for name in frame.columns[1:]:
        column = pl.col(name)
        extreme = float("inf") if frame[name].dtype.is_numeric() else column.max()
        changes = [
            pl.when(False).then(column),
            pl.when(pl.int_range(pl.len()) == 0).then(column),
            pl.when(pl.int_range(pl.len()) % 3 > 0).then(column),
            pl.when(pl.int_range(pl.len()) > 0).then(column).otherwise(extreme),
            column.first(),
            column.shuffle(0),
        ]
        if random.random() < 0.25:
            frame = frame.with_columns(changes[random.integers(len(changes))].alias(name))
    return frame


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_damaged_tables_give_a_sound_schema_or_a_clear_error(seed):
    random = np.random.default_rng(seed)
    dialect = Dialect(random.choice(VOCABULARIES), seed)
    shop = make_shop(HABITS[random.integers(6) :: 6], seed, payments=300)
    tables = read(dialect.write({name: _damaged(frame, random) for name, frame in shop.tables.items()}))
    with suppress(DataError, SchemaError):
        schema = discover(tables, target=("payments", dialect.name("is_fraud")) if seed % 3 else None).schema
        for table in schema.tables.values():
            assert all(table.columns[date] == "date" for date in table.known.values())
            assert table.time or not (table.arrival or table.period or table.history or table.with_parent)
            assert table.arrival not in table.columns
