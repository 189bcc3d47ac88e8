"""The parsers that we wrote answer any input with a value or with an error that is meant for users."""

from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import propsage
from propsage import logic, values
from propsage.config import Settings, request_settings
from propsage.example import make_shop
from propsage.schema import read_schema
from propsage.sources.databases import parse_url

SHOP = make_shop(200)
COLUMNS = sorted({column for frame in SHOP.values() for column in frame.columns})
WORDS = ["number", "category", "date", "text", "list", "vector", "boolean", "ignore", "steps", "day first", "keep NA"]

numerals = st.from_regex(r"[-+]?\d{1,30}(\.\d{0,30})?(e[-+]?\d{1,4})?", fullmatch=True) | st.text("0123²٣_.,[] ")
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | numerals
names = st.sampled_from([*COLUMNS, *SHOP, *WORDS, "user_id+card_id"])
anything = st.recursive(
    scalars | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names | scalars, inner, max_size=3),
    max_leaves=6,
)
fields = {"key": names | anything, "time": names | anything}
fields |= dict.fromkeys(["links", "columns", "formats"], st.dictionaries(names, names, max_size=2) | anything)
tables = st.dictionaries(st.sampled_from(list(SHOP)), st.fixed_dictionaries({}, optional=fields) | anything, max_size=2)
time_formats = st.sampled_from([None, "steps", "epoch seconds", "epoch nanoseconds", "YYYYMM"])
many = settings(max_examples=300)


@many
@given(numerals, st.sampled_from(["", "s", "ms", " days", "w", "H"]) | st.text(max_size=3), time_formats)
def test_a_delay_is_a_bounded_length_or_an_error(amount, unit, time_format):
    with suppress(propsage.SettingError):
        assert 0 <= values.parse_delay(amount + unit, time_format) < 2**61


@many
@given(
    st.sampled_from([None, "propinit", "hetsage"]),
    st.dictionaries(st.sampled_from(list(Settings.model_fields)) | scalars, anything, max_size=2),
)
def test_settings_survive_saving_or_are_refused(preset, changes):
    with suppress(propsage.SettingError):
        chosen = request_settings(preset, changes).settings
        assert Settings.model_validate_json(chosen.model_dump_json()) == chosen


@many
@given(st.dictionaries(st.sampled_from(["seconds", "facts", "gigabytes"]) | scalars, anything, max_size=2))
def test_a_budget_is_positive_or_refused(changes):
    with suppress(propsage.SettingError):
        budget = logic.choose_budget(changes)
        assert min(budget.seconds, budget.facts, budget.gigabytes) > 0


@settings(max_examples=120)
@given(tables)
def test_a_schema_describes_the_data_or_is_refused(stated):
    with suppress(propsage.PropsageError):
        for name, table in propsage.inspect(SHOP, schema={"tables": stated}).schema.tables.items():
            assert set(table.used) <= set(SHOP[name].columns)


@many
@given(
    text=st.text("tables:key{}[]&*!<-?'\" \n\t#|%a0\x00") | tables.map(lambda found: yaml.safe_dump({"tables": found}))
)
def test_a_schema_file_is_read_or_named(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.yaml").write_text(text, encoding="utf-8")
    try:
        assert read_schema(path).origin == str(path)
    except propsage.SchemaError as error:
        assert "fuzzed.yaml" in str(error)


@many
@given(st.sampled_from(["postgresql", "mysql"]), st.text("ab:/@?&=%[]#.09 ", max_size=20))
def test_a_url_never_shows_its_password(engine, rest):
    try:
        shown = parse_url(f"{engine}://user:SECRET@{rest}").shown
    except propsage.PropsageError as error:
        shown = str(error)
    assert "SECRET" not in shown


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed") / "model"
    propsage.fit(SHOP, "payments.is_fraud", label_delay="1d", epochs=1, settings={"width": 8}).save(folder)
    with propsage.Live(folder) as service:
        yield service


@pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
@many
@given(changes=st.dictionaries(st.sampled_from(SHOP["payments"].columns), anything, max_size=2))
def test_a_request_is_scored_or_refused(live, changes):
    with suppress(propsage.DataError):
        (score,) = live.score({"payments": [SHOP["payments"].row(-1, named=True) | changes]}).scores
        assert 0 <= score["probability"] <= 1
