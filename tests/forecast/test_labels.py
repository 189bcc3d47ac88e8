"""The labels that queries make, and the dates that are chosen for them."""

from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from forecast.slow_labels import FUNCTIONS, above, aggregate, both, either, opposite, slow_labels

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

CHURN = "PREDICT COUNT(orders.*, 0, 14, days) = 0 FOR EACH customers.customer_id"
LATE = "PREDICT rental.return_date - rental.rental_date > 7 days FOR EACH rental.rental_id"
DAY = timedelta(days=1)
FIRST = datetime(2024, 1, 1)


def made(tables, query, **options):
    notes = []
    return propsage.labels(tables, query=query, notes=notes, **options), " | ".join(map(str, notes))


def as_dict(labels):
    return {(key, time): label for key, time, label in labels.iter_rows()}


def random_rows(generator, steps):
    """Times are on a coarse grid, or a tick beside it, so that many tie and many fall on a window's ends."""

    def time():
        half_days = int(generator.integers(240))
        ticks = int(generator.choice([0, 0, 0, -1, 1]))
        return half_days + 10 if steps else FIRST + half_days * DAY / 2 + timedelta(microseconds=ticks)

    def or_none(value):
        return None if generator.random() < 0.1 else value

    rows = [
        {
            "customer_id": or_none(f"c{generator.integers(12)}"),
            "at": or_none(time()),
            "amount": or_none(float(generator.choice([-0.3, 0, 0.1, 0.2, 5, 19.99]))),
            "kind": or_none(str(generator.choice(["a", "b", "c"]))),
        }
        for _ in range(400)
    ]
    return rows, {f"c{number}": time() for number in range(14)}


def in_zones(generator, times):
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480)]
    return [time and time.replace(tzinfo=UTC).astimezone(generator.choice(zones)).isoformat() for time in times]


@pytest.mark.parametrize("seed", range(32))
def test_labels_equal_the_slow_and_obvious_ones(seed):
    generator = np.random.default_rng(seed)
    function = FUNCTIONS[seed % 8]
    unit, start, end = [("days", 0, 7), ("steps", 2, 9), ("months", 0, 1), ("hours", 12, 120), ("weeks", -1, 2)][
        seed % 5
    ]
    rows, created = random_rows(generator, unit == "steps")
    orders = pl.DataFrame(rows)
    if unit != "steps" and seed % 2:
        orders = orders.with_columns(at=pl.Series(in_zones(generator, orders["at"])))
    tables = {"orders": orders}
    schema = {"orders": {"time": "at", "links": {"customer_id": "customers"}}}
    if seed % 3:
        tables["customers"] = pl.DataFrame({"customer_id": list(created), "created_at": list(created.values())})
        schema["customers"] = {"key": "customer_id", "time": "created_at"}
    if seed % 3 == 1:
        tables["customers"] = tables["customers"].drop("created_at")
        del schema["customers"]["time"]

    def in_logic(row):
        kind = None if row["kind"] is None else row["kind"] in ("a", "b")
        return either(both(kind, opposite(above(row["amount"], 5))), row["kind"] is None)

    text, where = [
        ("", lambda row: True),
        (" WHERE orders.kind IN ('a', 'b') AND NOT orders.amount > 5 OR orders.kind IS NULL", in_logic),
        (" WHERE orders.kind != 'c'", lambda row: row["kind"] and row["kind"] != "c"),
    ][generator.integers(3)]
    is_yes_or_no = generator.random() < 0.5

    def target(own, now):
        value = aggregate(function, own, "amount", now, start, end, unit, where)
        return above(value, Fraction("0.3")) if is_yes_or_no else value

    def condition(own, now):
        is_active = above(aggregate("COUNT", own, None, now, -end, 0, unit), 1)
        return either(is_active, above(aggregate("LAST", own, "amount", now, None, 0, unit), 0))

    query = (
        f"PREDICT {function}(orders.amount{text}, {start}, {end}, {unit}){' > 0.3' if is_yes_or_no else ''} "
        f"FOR EACH customers.customer_id WHERE COUNT(orders.*, -{end}, 0, {unit}) > 1 OR LAST(orders.amount) > 0"
    )
    dates = [30, 31, 77, 200] if unit == "steps" else [FIRST + days * DAY for days in (9, 30, 30.5, 61, 75)]
    got = as_dict(propsage.labels(tables, query=query, as_of=dates, schema={"tables": schema}))
    owned = {key: [row for row in rows if row["customer_id"] == key] for key in created}
    wanted = slow_labels(owned, created if seed % 3 == 2 else {}, dates, target, condition)
    assert len(wanted) > 3
    assert got == pytest.approx(wanted, rel=1e-12, abs=0)


def test_a_table_several_links_away_takes_its_parents_time_and_columns(shop):
    query = "PREDICT SUM(lines.price WHERE orders.channel = 'web', 0, 2, weeks) FOR EACH customers.customer_id"
    now = datetime(2024, 3, 4)
    labels = propsage.labels(shop, query=f"{query} WHERE customers.country = 'DE'", as_of=now)
    sold = shop["lines"].join(shop["orders"], "order_id")
    sold = sold.filter(pl.col("ordered_at").is_between(now, now + 14 * DAY, "left"), channel="Web")
    totals = dict(sold.group_by("customer_id").agg(pl.col("price").sum()).iter_rows())
    asked = shop["customers"].filter(pl.col("joined_at") < now, country="DE")["customer_id"]
    assert as_dict(labels) == pytest.approx({(key, now): totals.get(key, 0) for key in asked})


def test_rows_that_are_reached_by_two_routes_count_once():
    times = [FIRST + days * DAY / 3 for days in range(90)]
    tables = {
        "clients": pl.DataFrame({"client_id": ["ann", "bob"]}),
        "accounts": pl.DataFrame({"account_id": ["a", "b"]}),
        "roles": pl.DataFrame({"client_id": ["ann", "ann", "bob", "bob"], "account_id": ["a", "a", "a", "b"]}),
        "moves": pl.DataFrame({"account_id": ["a", "a", "b"] * 30, "moved_at": times}),
    }
    labels = propsage.labels(
        tables, query="PREDICT COUNT(moves.*, 0, 5) FOR EACH clients.client_id", as_of="2024-01-10"
    )
    assert dict(labels.select("client_id", "label").iter_rows()) == {"ann": 10, "bob": 15}


def test_any_column_of_a_flat_table_can_be_the_entity(shop):
    flat = {"orders": shop["orders"].rename({"customer_id": "colour"}).with_columns(pl.col("colour") % 3)}
    labels = propsage.labels(flat, query="PREDICT COUNT(orders.*, 0, 7) FOR EACH orders.colour", as_of="2024-03-01")
    week = flat["orders"].filter(pl.col("ordered_at").is_between(date(2024, 3, 1), date(2024, 3, 8)))
    assert dict(labels.select("colour", "label").iter_rows()) == dict(week["colour"].value_counts().iter_rows())


def test_naming_a_link_chooses_between_two_that_lead_to_one_table():
    times = [FIRST + hours * DAY / 24 for hours in range(480)]
    transfers = pl.DataFrame({"sender_id": ["a", "a", "b"] * 160, "receiver_id": ["b", "c", "c"] * 160, "at": times})

    def counts(entity):
        query = f"PREDICT COUNT(transfers.*, 0, 1) FOR EACH {entity}"
        labels = propsage.labels({"transfers": transfers}, query=query, as_of="2024-01-05")
        return dict(labels.drop("as_of").iter_rows())

    assert counts("transfers.sender_id") == {"a": 16, "b": 8, "c": 0}
    assert counts("transfers.receiver_id") == {"a": 0, "b": 8, "c": 16}
    with pytest.raises(propsage.SettingError, match=r"Name the link, as in FOR EACH transfers\.\w+_id"):
        counts("parties.sender_id")


def test_a_class_is_answered_in_the_users_spelling(shop):
    labels, notes = made(shop, "PREDICT FIRST(orders.channel, 0, 14, days) FOR EACH customers.customer_id")
    assert set(labels["label"]) == {"Web", "Store", "Phone"}
    assert "no answer, as a window or a value is empty" in notes


def test_a_window_that_looks_back_sees_no_value_from_after_its_date(rentals):
    now = datetime(2024, 3, 1)
    query = (
        "PREDICT COUNT(rental.*, 0, 7) FOR EACH rental.customer_id "
        "WHERE COUNT(rental.* WHERE rental.return_date IS NULL) > 1"
    )
    still_out = rentals.filter(pl.col("rental_date") < now, (pl.col("return_date") >= now).fill_null(True))
    wanted = still_out["customer_id"].value_counts().filter(pl.col("count") > 1)["customer_id"]
    assert set(propsage.labels({"rental": rentals}, query=query, as_of=now)["customer_id"]) == set(wanted)


def test_dates_are_whole_weeks_apart_and_end_with_the_last_whole_window(shop):
    labels, notes = made(shop, CHURN)
    dates = labels["as_of"].unique().sort()
    assert set(dates.diff().drop_nulls()) == {7 * DAY}
    assert shop["orders"]["ordered_at"].max() - DAY < dates[-1] + 14 * DAY <= shop["orders"]["ordered_at"].max()
    assert "end" not in notes
    with pytest.raises(propsage.DataError, match="The window from 2024-04-20 runs to 2024-05-04, and the data ends"):
        propsage.labels(shop, query=CHURN, as_of="2024-04-20")
    with pytest.raises(propsage.DataError, match="no room for some history and then a whole window"):
        propsage.labels(shop, query=CHURN.replace("14", "140"))


@pytest.mark.parametrize("days_late", [6, 40, 14_000])
def test_a_stray_late_row_does_not_set_the_end(shop, days_late):
    orders = shop["orders"]
    stray = orders[-1].with_columns(pl.col("ordered_at") + days_late * DAY, order_id=pl.lit("stray"))
    labels, notes = made(shop | {"orders": orders.vstack(stray)}, CHURN)
    assert 0 <= (labels["as_of"].max() - made(shop, CHURN)[0]["as_of"].max()).days <= 1
    assert "far later than all the others" in notes or "far fewer rows than usual" in notes


def test_no_label_is_made_from_a_ragged_end(shop):
    thin_from = datetime(2024, 4, 18)
    orders = shop["orders"].filter((pl.col("ordered_at") < thin_from) | (pl.col("customer_id") % 7 == 0))
    labels, notes = made({"orders": orders, "customers": shop["customers"]}, CHURN)
    assert abs(labels["as_of"].max() + 14 * DAY - thin_from) <= DAY
    assert "orders: it has far fewer rows than usual from 2024-04-1" in notes


def test_a_table_that_ends_before_the_others_ends_the_labels(shop):
    visits = shop["orders"].select("customer_id", visited_at="ordered_at")
    orders = shop["orders"].filter(pl.col("ordered_at") < date(2024, 4, 1))
    labels, notes = made({"orders": orders, "visits": visits, "customers": shop["customers"]}, CHURN)
    assert labels["as_of"].max() + 14 * DAY <= datetime(2024, 4, 1)
    assert "but visits goes on to 2024-04-29" in notes


def test_weekends_are_no_ragged_end(shop):
    orders = shop["orders"].filter(pl.col("ordered_at").dt.weekday() < 6)
    assert orders["ordered_at"].max().weekday() == 0
    assert "fewer rows" not in made({"orders": orders, "customers": shop["customers"]}, CHURN)[1]


def test_monthly_rows_are_asked_about_on_the_first_of_a_month():
    months = pl.date_range(date(2022, 1, 1), date(2023, 12, 1), "1mo", eager=True)
    bills = pl.DataFrame({"user_id": ["a", "b", "c"]}).join(months.to_frame("month"), how="cross")
    labels = propsage.labels({"bills": bills}, query="PREDICT COUNT(bills.*, 0, 2, months) FOR EACH bills.user_id")
    assert set(labels["as_of"].dt.day()) == {1}
    assert labels["as_of"].max() == datetime(2023, 11, 1)
    assert set(labels["label"]) == {2}


def test_an_empty_return_date_is_late_once_the_time_has_passed_and_recent_rentals_have_no_label(rentals):
    labels, notes = made({"rental": rentals}, LATE)
    end = max(rentals["rental_date"].max(), rentals["return_date"].max())
    old_enough = rentals.filter(pl.col("rental_date") + 7 * DAY < end)
    is_late = (pl.col("return_date") - pl.col("rental_date") > 7 * DAY).fill_null(True)
    assert labels.equals(old_enough.select("rental_id", label=is_late.cast(pl.Int8)))
    assert f"{old_enough['return_date'].null_count()} rows still have no return_date" in notes
    assert f"{rentals.height - old_enough.height} rows are so recent" in notes


def test_a_length_of_time_is_in_days_and_is_not_learned_from_the_quick_returns_alone(rentals):
    labels = propsage.labels({"rental": rentals}, query=LATE.replace(" > 7 days", ""))
    joined = labels.join(rentals, "rental_id")
    days = (joined["return_date"] - joined["rental_date"]).dt.total_seconds() / 86_400
    assert labels["label"].to_list() == pytest.approx(days.to_list())
    assert joined["rental_date"].max() < rentals["rental_date"].max() - 11 * DAY


def test_a_label_time_holds_back_the_rows_that_could_still_turn(rentals):
    damaged = rentals.with_columns(damaged=(pl.col("return_date").is_not_null() & (pl.col("price") > 3)).cast(pl.Int8))
    query = "PREDICT rental.damaged = 1 FOR EACH rental.rental_id"
    labelled = propsage.labels({"rental": damaged}, query=query, label_time="return_date").join(rentals, "rental_id")
    assert 11 <= (rentals["rental_date"].max() - labelled["rental_date"].max()).days <= 13


def test_a_rows_where_sees_its_parents_and_the_lines_that_were_written_with_it(shop):
    query = "PREDICT orders.amount FOR EACH orders.order_id WHERE COUNT(lines.*) > 1 AND customers.country = 'DE'"
    wanted = shop["orders"].gather_every(2).join(shop["customers"], "customer_id").filter(country="DE")
    assert dict(propsage.labels(shop, query=query).iter_rows()) == dict(wanted["order_id", "amount"].iter_rows())


def test_a_column_is_compared_as_in_sql():
    loan = pl.DataFrame({"loan_id": range(40), "status": ["A", "B", "C", "D", None] * 8, "amount": range(100, 140)})
    query = "PREDICT loan.status IN ('B', 'D') FOR EACH loan.loan_id"
    assert propsage.labels({"loan": loan}, query=query)["label"].to_list() == [0, 1, 0, 1] * 8
    finished = propsage.labels({"loan": loan}, query=f"{query} WHERE loan.status NOT IN ('C', 'D')")
    assert finished["label"].to_list() == [0, 1] * 8


@pytest.mark.parametrize(
    ("task", "target"),
    [
        ("driver-dnf", "MAX(results.statusId != 1, 0, 30, days)"),
        ("driver-top3", "MIN(qualifying.position, 0, 30, days) <= 3"),
        ("driver-position", "AVG(results.positionOrder, 0, 60, days)"),
    ],
)
def test_formula_one_labels_match_the_published_ones(real_data, task, target):
    """Their windows exclude the start and include the end, which is ours from a microsecond later."""
    published = pl.read_csv(real_data / f"tasks/f1/{task}.csv", try_parse_dates=True)
    published = published.select(
        "driverId", "label", as_of=pl.col("date").cast(pl.Datetime) + timedelta(microseconds=1)
    )
    query = f"PREDICT {target} FOR EACH drivers.driverId"
    ours = propsage.labels(real_data / "tasks/f1/db", query=query, as_of=published["as_of"].unique())
    joined = ours.join(published, ["driverId", "as_of"])
    assert joined["label"].to_list() == pytest.approx(joined["label_right"].to_list())
    assert joined.height == ours.height

    # They also ask about drivers before their first row, which takes knowing that they will race.
    tables = (real_data / f"tasks/f1/db/{name}.parquet" for name in ("results", "qualifying", "standings"))
    rows = pl.concat(pl.read_parquet(path, columns=["driverId", "date"]) for path in tables)
    others = published.join(ours, ["driverId", "as_of"], "anti").join(rows.group_by("driverId").min(), "driverId")
    assert (others["date"] >= others["as_of"]).all()
