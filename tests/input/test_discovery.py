import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from rich.console import Console

from propsage.discovery import discover, discover_examples
from propsage.errors import DataError, SchemaError
from propsage.report.inspection import show
from propsage.report.inspection_drawing import draw
from propsage.schema import STEPS, Link, Schema, read_schema, write_schema
from propsage.sources import read
from propsage.tables import conform, find_column


def draws(choices, count=300, seed=0):
    return np.random.default_rng(seed).choice(list(choices), count).tolist()


def days(count=300, start="2024-01-01"):
    return (np.datetime64(start) + np.arange(count)).astype(str).tolist()


def tables_of(**frames):
    return read({name: pl.DataFrame(columns) for name, columns in frames.items()})


def links(schema):
    return {f"{name}.{link.name}": link.table for name, table in schema.tables.items() for link in table.links}


def links_of(**frames):
    return links(discover(tables_of(**frames)).schema)


USERS = {"user_id": range(1, 101), "age": draws(range(18, 80), 100)}
PAYMENTS = {
    "payment_id": range(300),
    "user_id": draws(range(1, 101)),
    "created_at": days(),
    "amount": draws([1.5, 2, 9]),
}


@pytest.mark.parametrize(
    "name",
    ["custID", "CUSTOMERID", "Customer Id", "id_customer", "customer", "cust_no", "o_custkey", "billed_customer_id"],
)
def test_names_that_point_at_a_table(name):
    found = links_of(
        Customers={"Id": range(1, 51)}, Stores={"Id": range(1, 51)}, Orders={"Id": range(300), name: draws(range(1, 9))}
    )
    assert found == {f"Orders.{name}": "Customers"}


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("quantity", range(1, 6)),
        ("floor", range(1, 30)),
        ("age", range(1, 101)),
        ("num_users", range(1, 9)),
        ("users", range(1, 9)),
        ("grid", range(1, 21)),
    ],
)
def test_small_numbers_that_only_look_like_keys(name, choices):
    assert links_of(users=USERS, sales={"sale_id": range(300), name: draws(choices)}) == {}


def test_an_id_with_its_own_name_is_not_claimed_by_a_table_numbered_alike():
    assert links_of(users=USERS, sales={"sale_id": range(300), "device_id": draws(range(1, 101))}) == {
        "sales.device_id": "devices"
    }


@pytest.mark.parametrize(
    "ids", [[f"K{n * 7:03}" for n in range(60)], list(range(1000, 61000, 1000)), list(range(1, 61))]
)
def test_meaningless_names(ids):
    schema = discover(
        tables_of(t1={"c1": draws([0.5, 1.5], 60), "c2": ids}, t2={"x": range(900, 1200), "y": draws(ids)})
    ).schema
    assert links(schema) == {"t2.y": "t1"}
    assert schema.tables["t1"].key == ("c2",)


def test_two_roles_and_a_self_link():
    users = USERS | {"referred_by": draws([1, 2, 3, None], 100)}
    transfers = {"sender_id": draws(range(1, 30)), "receiver_id": draws(range(1, 30), seed=1), "amount": draws([1, 2])}
    expected = dict.fromkeys(["users.referred_by", "transfers.sender_id", "transfers.receiver_id"], "users")
    assert links_of(users=users, shops={"id": range(1, 40)}, transfers=transfers) == expected


def test_ids_without_a_table_become_tables():
    columns = {
        "sender_id": draws(range(40)),
        "receiver_id": draws(range(40), seed=1),
        "card_number": draws(["4*1", "4*2"]),
    }
    columns |= {
        "from_account_id": draws(range(9)),
        "to_account_id": draws(range(9)),
        "addr": draws(["10.0.0.1", "10.0.0.2"]),
    }
    columns |= {
        "device": draws(["phone", "tablet"]),
        "ship_address": draws(["1 High St", "2 Low Rd"]),
        "trace_id": range(7, 307),
    }
    assert links_of(t={"id": range(300)} | columns) == {
        **dict.fromkeys(["t.sender_id", "t.receiver_id"], "parties"),
        **dict.fromkeys(["t.from_account_id", "t.to_account_id"], "accounts"),
        "t.card_number": "cards",
        "t.addr": "ips",
    }


def test_who_made_an_event_is_not_its_key_even_if_unique_so_far():
    table = discover(tables_of(orders={"customer_id": range(50), "id_02": draws(range(9), 50)})).schema.tables["orders"]
    assert (table.key, table.links) == ((), (Link(columns=("customer_id",), table="customers"),))


def test_link_tables_and_one_to_one_tables():
    schema = discover(
        tables_of(
            users=USERS,
            groups={"group_id": range(5)},
            user_group={"user_id": range(1, 101), "group_id": draws(range(5), 100)},
            profiles={"user_id": range(1, 61), "height": draws([1.6, 1.8], 60)},
        )
    ).schema
    assert links(schema) == {
        "user_group.user_id": "users",
        "user_group.group_id": "groups",
        "profiles.user_id": "users",
    }
    assert (schema.tables["user_group"].key, schema.tables["profiles"].key) == ((), ("user_id",))


def test_a_two_column_key_and_link():
    lines = {"order_id": [n // 3 for n in range(90)], "line_no": [1, 2, 3] * 30, "price": draws([1.5, 2.5], 90)}
    returns = {"return_id": range(9), "order_id": [4, 4, 7] * 3, "line_no": [1, 2, 2] * 3}
    schema = discover(tables_of(orders={"order_id": range(30)}, lines=lines, returns=returns)).schema
    assert schema.tables["lines"].key == ("order_id", "line_no")
    assert Link(columns=("order_id", "line_no"), table="lines") in schema.tables["returns"].links


def test_empty_and_one_row_tables():
    empty = pl.DataFrame(schema=dict.fromkeys(["refund_id", "payment_id", "reason"], pl.String))
    schema = discover(tables_of(users={"user_id": [1], "age": [30]}, payments=PAYMENTS, refunds=empty)).schema
    assert links(schema) == {"payments.user_id": "users", "refunds.payment_id": "payments"}
    assert [table.key for table in schema.tables.values()] == [("payment_id",), ("refund_id",), ("user_id",)]


@pytest.mark.parametrize("rows", [3, 20_000])
def test_a_spoilt_key_is_an_error(rows):
    ids = [str(n) for n in range(rows)]
    with pytest.raises(DataError, match=r"payments\.payment_id is the key, but '1' appears 2 times"):
        discover(tables_of(payments={"payment_id": [*ids, "1.0"]}))
    with pytest.raises(DataError, match=r"payments\.payment_id is the key, but it is empty in 1 of"):
        discover(tables_of(payments={"payment_id": [*ids, " "], "n": range(rows + 1)}))


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        (["dob"], None),
        (["updated_at", "due_date", "label_known_at", "last_login"], None),
        (["signup_time", "purchase_time"], "purchase_time"),
        (["ShippedDate", "RequiredDate", "OrderDate"], "OrderDate"),
        (["BIRTHDATE", "signed_up"], "signed_up"),
    ],
)
def test_the_time_is_the_event(columns, time):
    table = discover(tables_of(orders={"id": range(300)} | dict.fromkeys(columns, days()))).schema.tables["orders"]
    assert (table.time, set(table.columns.values())) == (time, {"date"})


def test_whole_number_times():
    tables = tables_of(t={"id": range(300), "step": draws(range(50)), "known": draws(range(60)), "y": draws([0, 1])})
    table = discover(tables, target=("t", "y"), label_time="KNOWN").schema.tables["t"]
    assert (table.time, table.formats) == ("step", {"step": STEPS, "known": STEPS})
    with pytest.raises(SchemaError, match="one order"):
        discover(tables_of(t={"n": [1, 2]}, u={"on": days(2)}), times=["t.n", "u.on"])


def test_ambiguous_dates_stop_until_something_settles_them():
    dates = {"id": [1, 2], "date": ["01/02/2024", "03/04/2024"]}
    with pytest.raises(DataError, match=r"t\.date holds dates such as .* 'day first'"):
        discover(tables_of(t=dates))
    given = {"tables": {"t": {"formats": {"date": "Day First"}}}}
    assert discover(tables_of(t=dates), given).schema.tables["t"].formats == {"date": "day first"}
    assert (
        discover(tables_of(t=dates | {"due": ["01/30/2024"] * 2})).schema.tables["t"].formats["date"] == "month first"
    )


def test_kinds():
    kinds = {
        "number": draws(["1.5", "2", "-3e2"]),
        "category": draws(["00501", "02134"]),
        "boolean": draws(["Yes", "no"]),
        "text": [f"parcel {n} came late and wet" for n in range(300)],
        "list": draws(['["a"]', '["a", "b"]']),
        "vector": [[n / 7, 1.0] for n in range(300)],
    }
    ignored = {
        "same": ["x"] * 300,
        "blank": [None] * 300,
        "token": [f"{n * 977:x}z" for n in range(300)],
        "row": range(300),
    }
    found = discover(tables_of(t={"id": range(300)} | kinds | ignored))
    assert found.schema.tables["t"].columns == {kind: kind for kind in kinds} | dict.fromkeys(ignored, "ignore")
    assert {note.place for note in found.notes if note.kind == "dropped"} == {f"t.{name}" for name in ignored}


def test_what_the_sample_misses_still_counts():
    rare = [0] * 49_999 + [1]
    tables = tables_of(t={"id": range(50_000), "flag": rare, "sparse": [n * 2.5 or None for n in rare], "y": rare})
    assert discover(tables, target=("t", "y")).schema.tables["t"].columns == {
        "flag": "boolean",
        "sparse": "number",
        "y": "boolean",
    }


@pytest.mark.parametrize(
    ("name", "choices", "kind"),
    [
        ("label", range(7), "category"),
        ("label", ["1.0", "0.0"], "boolean"),
        ("label", [-1, 1], "category"),
        ("label", range(40), "number"),
        ("rating", range(1, 6), "number"),
        ("user_id", range(1, 50), "category"),
    ],
)
def test_the_kind_of_a_target(name, choices, kind):
    table = discover(
        tables_of(users=USERS, t={"id": range(300), name: draws(choices)}), target=("t", name)
    ).schema.tables["t"]
    assert (table.columns, table.links) == ({name: kind}, ())


def test_an_inspected_schema_keeps_the_task_or_warns():
    tables = tables_of(t={"id": range(300), "label": draws(range(4)), "tier": draws(range(4))})
    inspected = discover(tables).schema
    assert discover(tables, inspected, target=("t", "label")).schema.tables["t"].columns["label"] == "category"
    assert any("as the schema says" in note.text for note in discover(tables, inspected, target=("t", "tier")).notes)


def test_guesses_carry_evidence_and_placeholders_are_reported():
    devices = ["unknown"] * 200 + [f"d{n // 2}" for n in range(100)]
    found = discover(tables_of(users=USERS, payments=PAYMENTS | {"device_id": devices}))
    said = {(note.kind, note.place): note for note in found.notes}
    assert "100% of its values are in users.user_id" in said["guessed", "payments.user_id"].text
    assert said["warning", "payments.device_id"].count == 200
    assert [link.is_hub for link in found.facts["payments"].links] == [False, True]
    assert [note.place for note in found.leaks] == ["users"]


def test_the_schema_file_round_trips(tmp_path):
    odd = {
        "no": range(300),
        "2024": draws([1.5, 2]),
        "null": draws("ab"),
        "a+b: c": draws(range(1, 101)),
        "user_id": draws(range(9)),
    }
    tables = tables_of(users=USERS, payments=PAYMENTS, **{"risk.on": odd})
    schema = discover(
        tables, {"tables": {"risk.on": {"key": ["no", "null"], "links": {"a+b: c": "users", "user_id": None}}}}
    ).schema
    assert [link.name for link in schema.tables["risk.on"].links] == ["a+b: c"]
    write_schema(schema, tmp_path / "s.yaml")
    assert discover(tables, read_schema(tmp_path / "s.yaml")).schema == schema
    assert Schema.model_validate(schema.model_dump(mode="json")) == schema


def test_the_user_has_the_last_word(save):
    tables = tables_of(users=USERS, payments=PAYMENTS, logs={"n": [1, 1]})
    path = save("s.yaml", "tables:\n  logs: ignore\n  Payments: {key: null, time: null, columns: {amount: category}}\n")
    schema = discover(tables, path, ignore=["payments.user_id"]).schema
    payments = schema.tables["payments"]
    assert (list(schema.tables), payments.key, payments.time, payments.links) == (["payments", "users"], (), None, ())
    assert payments.columns == {"payment_id": "ignore", "user_id": "ignore", "created_at": "date", "amount": "category"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tabels: {}", "Did you mean 'tables'"),
        ("tables: {payment: {}}", "Did you mean 'payments'"),
        ("tables: {payments: {kye: x}}", "tables.payments.*Did you mean 'key'"),
        ("tables: {payments: {key: paymnt_id}}", r"tables.payments.key.*Did you mean 'payment_id'"),
        ("tables: {payments: {columns: {amount: numbr}}}", "columns.amount.*Did you mean 'number'"),
        ("tables: {payments: {columns: {amont: ignore}}}", "Did you mean 'amount'"),
        ("tables: {payments: {links: [user_id]}}", "links should be names with values"),
        ("tables: {payments: {key: amount, columns: {amount: number}}}", "Keep one"),
        ("tables:\n  users: {}\n  users: {}", "line 3: 'users' is given twice"),
        ("tables: {users: [", "line 1"),
        ("tables: !!python/object:os.system {}", "line 1"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_schema_names_its_file_and_place(text, message, save):
    with pytest.raises(SchemaError, match=rf"s\.yaml.*{message}"):
        discover(tables_of(users=USERS, payments=PAYMENTS), save("s.yaml", text))


def test_finding_a_column():
    tables = tables_of(**{"risk.users": {"Home.City": [1], "age": [2]}, "risk": {"x": [1]}})
    assert find_column(tables, "RISK.users.home.city") == ("risk.users", "Home.City")
    for wrong, hint in [("risk.users.aeg", "age"), ("rsk.x", "risk"), ("age", "risk.users.age")]:
        with pytest.raises(DataError, match=f"Did you mean '{hint}'"):
            find_column(tables, wrong)


def test_later_data_takes_the_names_of_the_schema():
    schema, notes = discover(tables_of(users=USERS, payments=PAYMENTS)).schema, []
    later = tables_of(Users={"extra": [0], "AGE": [3], "UserId": [1]}, other={"x": [1]})
    assert conform(later, schema, (), notes)["users"].to_dicts() == [{"user_id": 1, "age": 3}]
    assert {note.place for note in notes} == {"other", "users"}
    assert conform(tables_of(users={"user_id": [1]}), schema, [("users", "age")], [])["users"].columns == ["user_id"]
    with pytest.raises(DataError, match=r"users lacks the column 'age'.*Did you mean 'agee'"):
        conform(tables_of(users={"user_id": [1], "agee": [1]}), schema, (), [])
    with pytest.raises(DataError, match="Did you mean 'users'"):
        conform(tables_of(user={"user_id": [1]}), schema, (), [])


def test_examples():
    tables = tables_of(users=USERS, payments=PAYMENTS | {"device_id": draws(range(9))})
    schema = discover(tables).schema

    def examples(**columns):
        return discover_examples(pl.DataFrame(columns), schema, tables, place="labels.csv")

    found = examples(USER_ID=[1, 2], when=["31/01/2024", "01/02/2024"], label=[0.5, 2], split=["train", "test"])
    assert found.links == (Link(columns=("USER_ID",), table="users"),)
    assert (found.time, found.formats, found.columns) == (
        "when",
        {"when": "day first"},
        {"label": "number", "split": "ignore"},
    )
    assert [link.table for link in examples(user_id_1=[1], user_id_2=[2], label=[1]).links] == ["users", "users"]
    assert [link.table for link in examples(device_id=[1], label=[1]).links] == ["devices"]
    with pytest.raises(DataError, match="called 'label'"):
        examples(user_id=[1], y=[1])
    with pytest.raises(DataError, match="needs the key column"):
        examples(who=["x"], label=[1])
    with pytest.raises(DataError, match="must hold dates"):
        examples(user_id=[1], step=[4], label=[1])


HOSTILE = "[/red]<script>\x1b[2J&"


def test_the_summary_and_the_drawing_keep_text_as_text(tmp_path):
    found = discover(
        tables_of(**{"users": USERS, HOSTILE: PAYMENTS | {"[bold]x": draws([HOSTILE, "b"]), "ip": draws("ab")}})
    )
    show(found, Console(file=(screen := io.StringIO()), width=200))
    for wanted in (
        "[/red]<script>",
        "[bold]x",
        "300 rows",
        "link to users",
        "100%",
        "ips (no table)",
        "Undated tables",
    ):
        assert wanted in screen.getvalue()
    assert "\x1b" not in screen.getvalue()
    draw(found, tmp_path / "s.svg")
    drawn = list(ElementTree.parse(tmp_path / "s.svg").iter())
    assert any((element.text or "").startswith("[/red]<script>") for element in drawn)
    assert sum("marker-end" in element.attrib for element in drawn) == 2
    draw(found, tmp_path / "s.dot")
    assert "<script>" not in (dot := (tmp_path / "s.dot").read_text())
    assert dot.count(" -> ") == 2


def test_the_summary_survives_a_narrow_encoding():
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(discover(tables_of(städte={"id": [1, 2]})), Console(file=pipe))
    assert b"st?dte" in pipe.buffer.getvalue()


def test_reading_and_discovery_import_no_heavy_library():
    code = "import sys, propsage.sources, propsage.discovery, propsage.report.inspection; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numba", "sklearn", "duckdb", "psycopg"} & set(loaded)
