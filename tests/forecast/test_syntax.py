"""What a query may say, how it is said back, and what a mistake in one looks like."""

import pickle
import subprocess
import sys

import pytest
from commands import run
from hypothesis import given, settings
from hypothesis import strategies as st

import propsage
from propsage import discovery, query
from propsage.query.wording import say
from propsage.tables import Tables

EACH = "FOR EACH customers.customer_id"
COUNT = "COUNT(orders.*, 0, 30, days)"


@pytest.fixture(scope="module")
def bind(shop):
    schema = discovery.discover(Tables(shop)).schema
    return lambda text, notes=None: query.bind(query.Catalog(query.parse(text), schema, shop), (), notes or [])


@pytest.mark.parametrize(
    ("text", "word", "advice"),
    [
        (f"PREDCT {COUNT} {EACH}", "PREDCT", "Did you mean 'PREDICT'?"),
        (f"PREDICT {COUNT} FRO EACH customers.customer_id", "FRO", "Did you mean 'FOR'?"),
        (f"PREDICT {COUNT} {EACH} WEHRE 1 = 1", "WEHRE", "Did you mean 'WHERE'?"),
        (f"PREDICT CUONT(orders.*, 0, 30, days) {EACH}", "CUONT", "Did you mean 'COUNT'?"),
        (f"PREDICT COUNT(ordres.*, 0, 30, days) {EACH}", "ordres", "Did you mean 'orders'?"),
        (f"PREDICT SUM(orders.amuont, 0, 30, days) {EACH}", "amuont", "Did you mean 'amount'?"),
        (f"PREDICT SUM(amount, 0, 30, days) {EACH}", "amount", "Did you mean 'orders.amount'?"),
        (f"PREDICT COUNT(orders.*, 0, 30, dyas) {EACH}", "dyas", "Did you mean 'days'?"),
        (f"PREDICT COUNT(orders.*, 0, 30, steps) {EACH}", "steps", "times are dates"),
        (f"PREDICT COUNT(orders.*, 0, 30 days) {EACH}", "days", "Expected ')' or ','"),
        (f"PREDICT COUNT(orders.*, 30, 0, days) {EACH}", "30, 0", "must start before it ends"),
        (f"PREDICT COUNT(orders.*, 0, 1.5, days) {EACH}", "1.5", "whole numbers"),
        (f"PREDICT COUNT(orders.*, 0, 1e99, days) {EACH}", "1e99", "within 1,000 years"),
        (f"PREDICT COUNT(orders.*) {EACH}", "COUNT(orders.*)", "needs a window"),
        (f"PREDICT COUNT(orders.*, -9, 0) {EACH}", "COUNT(orders.*, -9, 0)", "only looks back"),
        (f"PREDICT {COUNT} FOR EACH customers.custmer_id", "custmer_id", "Did you mean 'customer_id'?"),
        (f"PREDICT {COUNT} {EACH} WHERE COUNT(orders.*, 0, 9) > 0", "0, 9", "can only look back, as in -9, 0"),
        (f"PREDICT {COUNT} {EACH} WHERE orders.amount > 5", "orders.amount", "Use an aggregate"),
        (f"PREDICT {COUNT} {EACH} WHERE customers.country", "customers.country", "a yes or no is needed"),
        (f"PREDICT {COUNT} {EACH} WHERE customers.country = XX", "XX", "put it in quotes"),
        (f"PREDICT {COUNT} {EACH} WHERE customers.country = NULL", "NULL", "Write IS NULL"),
        (f"PREDICT {COUNT} {EACH} WHERE customers.country = 'DE", "'", "never closed"),
        (f"PREDICT {COUNT} {EACH} WHERE customers.joined_at > 'soon'", "'soon'", "is not a time"),
        (f"PREDICT {COUNT} > 'many' {EACH}", "'many'", "is not a number"),
        (f"PREDICT SUM(orders.channel, 0, 30) {EACH}", "orders.channel", "SUM needs numbers"),
        (f"PREDICT SUM(orders.*, 0, 30) {EACH}", "orders.*", "only for COUNT"),
        (f"PREDICT MAX(orders.ordered_at, 0, 9) {EACH}", "MAX(orders.ordered_at, 0, 9)", "A time cannot be"),
        ("PREDICT orders.ordered_at - customers.joined_at > 7 FOR EACH orders.order_id", "7", "Give it a unit"),
        ("PREDICT customers.country FOR EACH orders.order_id", "customers.country", "nothing here to learn"),
        (f"PREDICT LIST_DISTINCT(orders.channel, 0, 9) = 3 {EACH}", "LIST_DISTINCT", "must stand alone"),
        (f"PREDICT LIST_DISTINCT(orders.channel) {EACH}", "LIST_DISTINCT(orders.channel)", "Say how many"),
        (f"PREDICT {COUNT} RANK TOP 3 {EACH}", COUNT, "needs a LIST_DISTINCT"),
        (f"PREDICT {COUNT}\n{EACH}; DROP TABLE orders", "DROP", "Expected the end"),
        (f"PREDICT __import__('os') {EACH}", "__import__", "There is no function"),
    ],
)
def test_a_mistake_points_at_the_word_and_says_what_to_do(bind, text, word, advice):
    with pytest.raises(propsage.SettingError) as caught:
        bind(text)
    problem, line, carets = str(pickle.loads(pickle.dumps(caught.value))).split("\n")
    assert advice in problem
    assert line[carets.index("^") : len(carets)] == word


@pytest.mark.parametrize("text", ["", 7, f"PREDICT {COUNT}", f"PREDICT {'NOT ' * 5000} 1 = 1 {EACH}"])
def test_what_is_no_query_is_refused_before_any_data_is_read(text):
    with pytest.raises(propsage.SettingError, match=r"takes text|ends too soon|nested more than"):
        propsage.labels("no such folder", query=text)


def test_the_command_exits_with_2(tmp_path):
    result = run("fit", tmp_path, "--query", f"PREDICT {COUNT} FOR customers.id", "-o", tmp_path / "model")
    assert result.status == 2
    assert result.error.splitlines()[-1].strip() == "^" * len("customers")


def test_case_quotes_comments_and_the_default_unit_change_nothing(bind):
    plain = bind(f"PREDICT SUM(orders.amount WHERE orders.channel != 'Web', 0, 30, days) {EACH}")
    other = bind(
        'predict sum(`Orders`."Amount" where ORDERS.channel <> "Web",0,30) -- spend\nfor each customers.Customer_ID;'
    )
    assert other.target == plain.target


def test_the_two_wheres_are_said_back_apart(bind):
    text = (
        f"PREDICT SUM(lines.price WHERE lines.price > 5, 0, 1, month) >= 20 {EACH} "
        "WHERE COUNT(orders.*, -90, 0, days) > 0 AND (customers.country NOT IN ('DE') OR MAX(orders.amount) < 9)"
    )
    assert say(bind(text)) == [
        "For each customer_id of customers, predict whether the total of lines.price in the next 1 month (by "
        "orders.customer_id and then lines.order_id; counting only lines where lines.price is above 5) is at least 20.",
        "Ask only about those for which the number of its orders in the last 90 days is above 0 and "
        "(customers.country is not one of 'DE' or the greatest orders.amount so far is below 9).",
    ]


def test_a_value_that_no_row_has_is_named(bind):
    notes = [None]
    bind(f"PREDICT COUNT(orders.* WHERE orders.channel = 'Stroe', 0, 30) {EACH}", notes)
    assert str(notes[1]) == "orders.channel: no row has the value 'Stroe' that the query names. Did you mean 'Store'?"


_VALUES = ["orders.amount", "orders.channel", "orders.ordered_at", "customers.country", "orders.order_id", "lines.*"]
_VALUES += ["1", "-2.5", "'x'", "''", "TRUE", "NULL", "3 days", "1 month", COUNT]
_FORMS = ["{} + {}", "{} / {}", "{} = {}", "{} < {}", "{} AND {}", "NOT {}", "-{}", "({})", "{} IN ({}, 1)"]
_FORMS += ["{} IS NULL", "SUM({}, 0, 7)", "LAST({} WHERE {}, 0, 7)", "MAX({}, -INF, 0)", "{} BETWEEN 1 AND {}"]
_EXPRESSIONS = st.recursive(
    st.sampled_from(_VALUES), lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner), max_leaves=5
)


@settings(max_examples=300)
@given(_EXPRESSIONS, st.sampled_from(["customers.customer_id", "orders.order_id"]))
def test_any_expression_is_understood_or_pointed_at(bind, expression, entity):
    try:
        bound = bind(f"PREDICT {expression} FOR EACH {entity}")
    except query.QueryError as error:
        assert "^" in str(error)
    else:
        assert say(bound)
        assert query.Query.model_validate_json(bound.model_dump_json()).target == bound.target


def test_lark_is_loaded_only_for_a_query_and_labels_need_no_torch():
    code = "import sys, propsage; propsage.labels; propsage.load; print({'lark', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
