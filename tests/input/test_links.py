"""Lists of keys, links by type, coincidences of names and rounded ids, as discovery meets them."""

import io
import json
from random import Random
from uuid import UUID

import numpy as np
import polars as pl
import pytest
from rich.console import Console

from propsage.discovery import discover, discover_examples
from propsage.discovery.profiles import Column
from propsage.errors import DataError, SchemaError
from propsage.report.inspection import show
from propsage.schema import Schema, write_schema
from propsage.sources import read


def draws(choices, count=300, seed=0):
    return Random(seed).choices(list(choices), k=count)


def baskets(choices, count=300):
    random = Random(1)
    return [random.sample(list(choices), random.randint(1, 4)) for _ in range(count)]


def tables_of(**frames):
    return read({name: pl.DataFrame(columns) for name, columns in frames.items()})


def links(schema):
    return {
        f"{name}.{link.name}": [link.table] if link.many else link.table
        for name, table in schema.tables.items()
        for link in table.links
    }


def links_of(**frames):
    return links(discover(tables_of(**frames)).schema)


def numbered(count):
    return {"id": range(1, count + 1), "size": draws([0.5, 1.5], count)}


@pytest.mark.parametrize("prefix", ["A", "V", "col_", "feature", "Q"])
@pytest.mark.parametrize("rows", [12, 300])
def test_a_series_of_columns_does_not_link_to_its_first(prefix, rows):
    columns = {f"{prefix}{n}": draws(range(1, 4 + n), rows, seed=n) for n in range(2, 10)}
    table = {f"{prefix}1": range(1, rows + 1)} | columns
    assert links_of(data=table, a=table, other=dict(reversed(table.items()))) == {}


@pytest.mark.parametrize(
    ("column", "table"),
    [
        ("item3", "items"),
        ("max_level", "levels"),
        ("percentage", "ages"),
        ("owner", "users"),
        ("source", "users"),
        ("previous", "sales"),
        ("sale_number", "sales"),
        ("border_id", "orders"),
        ("line_id", "airlines"),
        ("car_id", "cards"),
        ("user_id", "user_groups"),
    ],
)
def test_a_name_that_only_resembles_a_table(column, table):
    frames = {table: numbered(100)} | {"sales": numbered(300) | {column: draws(range(1, 6))}}
    assert table not in links_of(**frames).values()


def test_a_number_beside_the_real_id_is_no_link():
    lines = {"order_id": draws(range(1, 101)), "order_number": draws(range(1, 9))}
    assert links_of(orders=numbered(100), lines=lines) == {"lines.order_id": "orders"}


@pytest.mark.parametrize("key", ["row_id", "record_id", "index", "code"])
def test_tables_that_number_their_rows_under_one_name(key):
    assert links_of(cats={key: range(1, 51)}, invoices={key: range(1, 91)}) == {}


def test_numbered_tables_are_told_apart():
    frames = {f"table_{n}": numbered(40) for n in range(1, 12)}
    assert links_of(**frames, facts={"table_7_id": draws(range(1, 41))}) == {"facts.table_7_id": "table_7"}


def test_among_many_tables_some_range_fits_by_chance():
    frames = {f"t{size}": numbered(size) for size in range(30, 70, 5)}
    assert links_of(**frames, facts={"x": draws(range(1, 51))}) == {}


def test_the_comparisons_grow_in_step_with_the_tables(monkeypatch):
    calls = []
    has = Column.has
    monkeypatch.setattr(Column, "has", lambda column, values: calls.append(1) or has(column, values))

    def comparisons(count):
        calls.clear()
        frames = {
            f"t{n}": {
                "row_id": range(1, 31),
                f"t{n // 2}_row_id": draws(range(1, 31), 30),
                "x": draws(range(1, 31), 30, seed=n),
                "colour": draws(["red", "blue"], 30),
            }
            for n in range(count)
        }
        assert not set(links_of(**frames).values()) & frames.keys()
        return len(calls)

    assert comparisons(48) <= 5 * comparisons(12)


LIST_SPELLINGS = {
    "typed": list,
    "floats": lambda items: [float(item) for item in items],
    "json": json.dumps,
    "quoted": lambda items: json.dumps(list(map(str, items))),
    "postgresql": lambda items: "{" + ",".join(map(str, items)) + "}",
    "numpy": lambda items: str(np.array(items)),
    **{name: lambda items, mark=mark: mark.join(map(str, items)) for name, mark in zip("abcd", ",;| ", strict=True)},
}


@pytest.mark.parametrize("spelling", LIST_SPELLINGS)
@pytest.mark.parametrize("name", ["product_ids", "productIDs", "products", "product_id", "related_product_id_list"])
def test_a_list_of_keys(name, spelling):
    lists = [LIST_SPELLINGS[spelling](items) for items in baskets(range(1, 81))]
    discovered = discover(tables_of(products=numbered(80), shops=numbered(80), orders=numbered(300) | {name: lists}))
    assert links(discovered.schema) == {f"orders.{name}": ["products"]}
    assert discovered.facts["orders"].links[0].matched == 1


@pytest.mark.parametrize("mark", [", ", " "])
def test_a_list_of_text_keys_under_any_name(mark):
    codes = [f"N{n * 7}" for n in range(60)]
    history = [mark.join(items) for items in baskets(codes)]
    assert links_of(news={"id": codes}, users=numbered(300) | {"history": history}) == {"users.history": ["news"]}


def test_a_list_of_ids_with_no_table_shares_one_that_is_made():
    users = numbered(300) | {"device_ids": baskets(range(50)), "tags": baskets(["a1", "b2", "c3", "d4"])}
    expected = {"users.device_ids": ["devices"], "logins.device_id": "devices"}
    tables = tables_of(users=users, logins={"device_id": draws(range(50))})
    schema = discover(tables).schema
    assert links(schema) == expected
    assert schema.tables["users"].columns["tags"] == "list"
    labels = pl.DataFrame({"device_id": [1, 2], "label": [0, 1]})
    assert discover_examples(labels, schema, tables, place="labels").links[0].table == "devices"


def test_what_only_looks_like_a_list_of_keys():
    people = [f"Smith, {letter}" for letter in "ABCDEFGH"]
    orders = numbered(300) | {
        "ratings": baskets(range(1, 6)),
        "product_price": draws(["12,5", "3,25", "7"]),
        "embedding": [draws(range(1, 81), 8, seed=n) for n in range(300)],
        "author": draws(people),
    }
    assert links_of(products=numbered(80), authors={"name": people}, orders=orders) == {"orders.author": "authors"}


def test_one_rare_key_with_a_space_makes_no_list():
    codes = [f"P{number}" for number in range(3000)]
    bought = draws(codes, 200_000)
    bought[123_457] = "BANK CHARGES"
    tables = {"products": {"product_id": [*codes, "BANK CHARGES"]}, "lines": {"product_id": bought}}
    assert links_of(**tables) == {"lines.product_id": "products"}


def test_a_stated_link_whose_column_holds_lists():
    tables = tables_of(products=numbered(80), orders=numbered(300) | {"x": draws(["1;2", "3", "4;5"])})
    for target in ("products", ["Products"]):
        schema = discover(tables, {"tables": {"orders": {"links": {"x": target}}}}).schema
        assert links(schema) == {"orders.x": ["products"]}


def comments(type_name, id_name, types, first=range(1, 201), second=range(1, 61)):
    random = Random(2)
    rows = [random.choice([(types[0], random.choice(first)), (types[1], random.choice(second))]) for _ in range(600)]
    return numbered(600) | {type_name: [kind for kind, _ in rows], id_name: [key for _, key in rows]}


@pytest.mark.parametrize(
    ("type_name", "id_name", "types", "tables"),
    [
        ("owner_type", "owner_id", ["Post", "Photo"], ["posts", "photos"]),
        ("commentable_type", "commentable_id", ["Blog::Post", "Admin::UserPhoto"], ["blog_posts", "user_photos"]),
        ("OWNERTYPE", "OWNERID", ["App\\Models\\Category", "App\\Models\\Person"], ["categories", "people"]),
        ("tipo_dueño", "id_dueño", ["Artículo", "Canción"], ["articulos", "canciones"]),
        ("besitzer_art", "besitzer", ["Beitrag", "Bild"], ["beitraege", "bilder"]),
        ("所有者类型", "所有者编号", ["文章", "照片"], ["文章", "照片"]),
        ("owner_type", "owner_id", [1, 2], ["posts", "photos"]),
        ("c3", "c4", ["post", "photo"], ["posts", "photos"]),
    ],
)
def test_links_by_type(type_name, id_name, types, tables):
    frames = {tables[0]: numbered(200), tables[1]: numbered(60), "users": numbered(500)}
    assert links_of(**frames, comments=comments(type_name, id_name, types)) == {
        f"comments.{id_name}[{kind}]": table for kind, table in zip(types, tables, strict=True)
    }


def test_django_content_types():
    content_types = {"id": [7, 8, 9], "app_label": ["blog", "media", "auth"], "model": ["post", "photo", "user"]}
    log = comments("content_type_id", "object_id", [7, 8], range(1, 9), range(1, 9)) | {"user_id": draws([1, 2], 600)}
    frames = {"blog_post": numbered(60), "media_photo": numbered(60), "auth_user": numbered(60)}
    assert links_of(**frames, django_content_type=content_types, log=log) == {
        "log.object_id[7]": "blog_post",
        "log.object_id[8]": "media_photo",
        "log.content_type_id": "django_content_type",
        "log.user_id": "auth_user",
    }


def test_text_keys_show_their_tables_whatever_the_names():
    first, second = ([str(UUID(int=Random(n + start).getrandbits(128))) for n in range(40)] for start in (0, 40))
    expected = {"comments.x_id[p]": "a", "comments.x_id[q]": "b"}
    assert links_of(a={"id": first}, b={"id": second}, comments=comments("k", "x_id", "pq", first, second)) == expected


def test_a_type_with_no_table_gets_one_of_its_own():
    assert links_of(users=numbered(200), comments=comments("owner_type", "owner_id", ["User", "Team"])) == {
        "comments.owner_id[User]": "users",
        "comments.owner_id[Team]": "teams",
    }


def test_a_type_that_only_describes_the_row():
    user_ids = draws(range(1, 41))
    events = numbered(300) | {
        "user_id": user_ids,
        "user_type": ["seller" if user % 2 else "shop" for user in user_ids],
        "event_type": draws(["shop", "seller"], seed=3),
        "session_id": draws(range(1, 9), seed=4),
        "device_id": draws(range(1, 51), seed=5),
        "device_type": draws(["phone", "tablet"], seed=6),
    }
    assert links_of(users=numbered(40), sellers=numbered(50), shops=numbered(60), events=events) == {
        "events.user_id": "users",
        "events.session_id": "sessions",
        "events.device_id": "devices",
    }


@pytest.fixture(scope="module")
def blog():
    owned = comments("owner_type", "owner_id", ["Post", "Photo"])
    tagged = {"photo_ids": [" ".join(map(str, items)) for items in baskets(range(1, 61), 200)]}
    return tables_of(posts=numbered(200) | tagged, photos=numbered(60), comments=owned)


def test_ids_are_not_read_without_their_types(blog):
    for options in ({"target": ("comments", "owner_type")}, {"ignore": ["comments.owner_type"]}):
        for given in (None, discover(blog).schema):
            table = discover(blog, given, **options).schema.tables["comments"]
            assert (table.links, table.columns["owner_id"]) == ((), "ignore")


def test_the_schema_file_and_inspect_show_both_kinds(blog, tmp_path):
    discovered = discover(blog)
    write_schema(discovered.schema, tmp_path / "s.yaml")
    assert discover(blog, tmp_path / "s.yaml").schema == discovered.schema
    assert Schema.model_validate(discovered.schema.model_dump(mode="json")) == discovered.schema
    show(discovered, Console(file=(screen := io.StringIO()), width=200))
    assert "list of photos" in screen.getvalue()
    assert "comments.owner_id[Photo]" in screen.getvalue()
    assert [link.matched for link in discovered.facts["comments"].links] == [1, 1]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (["posts", "photos"], "should be a table"),
        ({"owner_type": "posts"}, "should be a table"),
        ({"owner_typ": {"Post": "posts"}}, "Did you mean 'owner_type'"),
        ({"owner_type": {"Post": "posts", "POST": "photos"}}, "each of them once"),
    ],
)
def test_a_bad_link_in_the_schema(blog, target, message):
    with pytest.raises(SchemaError, match=message):
        discover(blog, {"tables": {"comments": {"links": {"owner_id": target}}}})


def through(ids, dtype):
    return np.array(ids).astype(dtype)


EIGHT_DIGITS = range(20_000_000, 20_000_200)
ROUNDED = {
    "float32": (EIGHT_DIGITS, lambda ids: through(ids, np.float32)),
    "widened again": (EIGHT_DIGITS, lambda ids: through(ids, np.float32).astype(np.float64)),
    "integers again": (EIGHT_DIGITS, lambda ids: through(ids, np.float32).astype(np.int64)),
    "text": (EIGHT_DIGITS, lambda ids: [f"{value:.1f}" for value in through(ids, np.float32)]),
    "exponents": (EIGHT_DIGITS, lambda ids: [f"{value:.7e}" for value in through(ids, np.float32)]),
    "lists": (EIGHT_DIGITS, lambda ids: pl.Series([[value] for value in ids]).cast(pl.List(pl.Float32))),
    "float16": (range(3000, 3200), lambda ids: through(ids, np.float16).astype(np.float32)),
    "float64": (range(2**60, 2**60 + 200), lambda ids: through(ids, np.float64)),
    "a spreadsheet": (range(10**17, 10**17 + 200), lambda ids: [f"{value:.5E}" for value in ids]),
}


@pytest.mark.parametrize("route", ROUNDED)
def test_ids_that_lost_digits_are_refused(route):
    keys, spoil = ROUNDED[route]
    with pytest.raises(DataError, match=r"orders\.user_id holds ids that have been through floating point"):
        discover(tables_of(users={"id": keys}, orders={"user_id": spoil(draws(keys))}))


def test_a_key_that_lost_digits_is_refused():
    with pytest.raises(DataError, match=r"users\.id holds ids that have been through floating point"):
        discover(tables_of(users={"id": through(EIGHT_DIGITS, np.float32)}))


@pytest.mark.parametrize(
    ("keys", "dtype"),
    [(range(5000, 5200), np.float32), (EIGHT_DIGITS, np.float64), (range(20_000_000, 20_000_800, 4), np.float64)],
)
def test_ids_that_fit_their_float_link(keys, dtype):
    assert links_of(users={"id": keys}, orders={"user_id": through(draws(keys), dtype)}) == {"orders.user_id": "users"}
