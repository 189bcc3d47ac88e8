from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propsage import values
from propsage.arrays.digests import digest_keys
from propsage.errors import DataError
from propsage.schema import DAY_FIRST, DECIMAL_COMMA, DECIMAL_POINT, MONTH_FIRST, STEPS

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def keys(*column, dtype=None):
    return values.as_keys(pl.DataFrame({"k": pl.Series(column, dtype=dtype)}), ["k"]).to_list()


def numbers(*column, fmt=None, notes=None):
    return values.as_numbers(pl.Series(column), "t.c", fmt, [] if notes is None else notes).to_list()


def times(*column, fmt=None, notes=None):
    return values.as_times(pl.Series(column), "t.c", fmt, [] if notes is None else notes).to_list()


def micros(*parts):
    return (datetime(*parts, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


@pytest.mark.parametrize("twelve", [12, 12.0, "12", "12.0", " 12.00 ", Decimal("12.00")])
def test_one_key_in_every_type(twelve):
    assert keys(twelve, None) == ["12", None]


def test_keys_that_only_look_like_numbers_are_kept():
    spelt = ["007", "7", "12E3", "+4471", "1.10", "1.1", "9007199254740993", "18446744073709551617"]
    assert keys(*spelt) == spelt
    assert keys(2**63 + 1, None, dtype=pl.UInt64) == [str(2**63 + 1), None]
    assert keys(float("nan"), 1e17) == [None, str(10**17)]


def test_two_column_keys_keep_their_parts_apart():
    frame = pl.DataFrame({"a": ["1", "11", "1"], "b": [11, 1, None]})
    first, second, empty = values.as_keys(frame, ["a", "b"])
    assert first != second
    assert empty is None


def test_a_date_is_one_key_typed_or_not():
    assert keys(date(2024, 1, 2)) == keys(datetime(2024, 1, 2)) == keys("2024-01-02T00:00:00") == keys("2024-01-02")


@pytest.mark.parametrize(
    "text",
    [
        "-1234.5",
        " -1,234.5",
        "-1.234,5",
        "-1 234,5",
        "-1\u202f234,5",
        "-1'234.5",
        "($1,234.50)",
        "\u22121234.5 €",
        "1234.5-",
    ],
)
def test_number_spellings(text):
    assert numbers(text) == [-1234.5]


def test_a_format_settles_an_ambiguous_number():
    assert numbers("1,234", "1.234", fmt=DECIMAL_POINT) == [1234, 1.234]
    assert numbers("1,234", "1.234", fmt=DECIMAL_COMMA) == [1.234, 1234]
    notes = []
    assert numbers("1,234", "1.234", "12.5", fmt=DECIMAL_COMMA, notes=notes) == [1234, 1.234, 12.5]
    assert [note.kind for note in notes] == ["warning"]
    assert numbers(1.234, fmt=DECIMAL_COMMA) == [1.234]
    assert numbers("1,234", "0,5") == [1.234, 0.5]
    with pytest.raises(DataError, match=r"t\.c holds '1,234'"):
        numbers("1,234")


def test_unusable_numbers_are_counted_and_empty_ones_are_not():
    notes = []
    assert numbers("1e30", "inf", "NaN", "soon", "", None, notes=notes) == [1e30, *[None] * 5]
    assert numbers(1.0, float("inf"), None, notes=notes) == [1, None, None]
    assert [(note.kind, note.count) for note in notes] == [("coerced", 3), ("coerced", 1)]


def test_other_types_read_as_their_text_does():
    assert values.as_numbers(pl.Series([0.1], dtype=pl.Float32), "", None, []).to_list() == numbers("0.1")
    assert numbers(time(6, 30)) == numbers("06:30") == numbers("6:30:00") == numbers(timedelta(hours=6.5)) == [23400]
    assert numbers("1:26.5") == [86.5]
    assert numbers(True, False) == numbers("TRUE", "false") == [1, 0]


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_numbers_survive_being_written(floats):
    assert numbers(*map(repr, floats)) == floats


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-25T14:05:09", "2024-03-25 14:05:09Z", "2024-03-25T16:05:09.000+02:00", "2024-03-25 09:05:09 -0500"),
        *(
            "2024/3/25 14:05:09",
            "25.03.2024 14:05:09",
            "3/25/24 2:05:09 PM",
            "25-MAR-2024 14:05:09",
            "20240325T140509Z",
        ),
        *("March 25th, 2024 at 2:05:09 p.m.", "Mon, 25 Mar 2024 14:05:09 GMT", "Mon Mar 25 14:05:09 +0000 2024"),
        *("25/Mar/2024:15:05:09 +0100", "2024-03-25 10:05:09 EDT", "25MAR2024:14:05:09", 20240325140509),
        datetime(2024, 3, 25, 14, 5, 9),
    ],
)
def test_time_spellings(text):
    assert times(text, None) == [micros(2024, 3, 25, 14, 5, 9), None]


@quick
@given(st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=4), st.randoms())
def test_a_time_does_not_depend_on_its_spelling_or_its_neighbours(moments, random):
    patterns = ["%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f+00", "%d/%m/%Y %H:%M:%S.%f", "%b %d, %Y %I:%M:%S.%f %p"]
    assert times(*(moment.strftime(random.choice(patterns)) for moment in moments), fmt=DAY_FIRST) == times(*moments)


def test_day_and_month():
    assert times("01/02/2024", fmt=DAY_FIRST) == times("01/02/2024", fmt="%d/%m/%Y") == [micros(2024, 2, 1)]
    assert times("2024-05-06", "01-02-03", fmt=MONTH_FIRST) == [micros(2024, 5, 6), micros(2003, 1, 2)]
    assert times("01/02/2024", "13/02/2024")[0] == micros(2024, 2, 1)
    with pytest.raises(DataError, match="day or the month"):
        times("01/02/2024")


def test_a_file_in_the_other_order_is_not_half_misread():
    notes = []
    assert times("01/02/2024", "01/13/2024", fmt=DAY_FIRST, notes=notes) == [micros(2024, 1, 2), micros(2024, 1, 13)]
    assert "month first" in notes[0].text
    assert times("01/02/2024", "01/13/2024", fmt="%d/%m/%Y")[0] == micros(2024, 1, 2)
    with pytest.raises(DataError, match="01/13/2024"):
        times("13/01/2024", "01/13/2024", fmt=DAY_FIRST)


@pytest.mark.parametrize("bad", ["soon", "2024-02-30", "2024-01-01 25:00", "1700000000", "2024-01-01 10:00 IST"])
def test_an_unreadable_time_is_named(bad):
    with pytest.raises(DataError, match=rf"t\.c holds '{bad}'"):
        times("2024-01-01", bad)


def test_steps_are_used_as_given():
    assert times("3", "-4.0", " ", fmt=STEPS) == times(3.0, -4.0, None, fmt=STEPS) == [3, -4, None]
    for bad in (2.5, "2024-01-01", date(2024, 1, 1)):
        with pytest.raises(DataError, match="whole number"):
            times(bad, fmt=STEPS)


def test_booleans():
    notes = []
    read = values.as_booleans(pl.Series(["YES", "n", "1.0", " False", "", "maybe"]), "t.c", notes)
    assert read.to_list() == [True, False, True, False, None, None]
    assert notes[0].count == 1
    assert values.is_boolean(pl.Series([1.0, 0.0, None, float("nan")]))
    assert not values.is_boolean(pl.Series([0, 1, 2]))


def test_categories_and_text():
    assert values.as_categories(pl.Series([" Café", "CAFE\u0301", "3.0", ""])).to_list() == ["café", "café", "3", None]
    assert values.as_text(pl.Series([" Café "], dtype=pl.Categorical)).to_list() == ["Café"]


@pytest.mark.parametrize(
    "cell", [["é", "it's, ok", "3"], '["\\u00e9", "it\'s, ok", 3.0]', "['é', \"it's, ok\", 3, None]"]
)
def test_lists(cell):
    assert values.as_lists(pl.Series([cell, None])).to_list() == [["é", "it's, ok", "3"], None]


def test_lists_of_numbers_and_of_records():
    assert values.as_lists(pl.Series([[1.0, 2.5, float("nan")], []])).to_list() == [["1", "2.5"], []]
    assert values.as_lists(pl.Series([[{"a": 1}]])).list.len().to_list() == [1]
    assert values.as_lists(pl.Series(["['a' 'b']"])).to_list() == [["a", "b"]]


def test_vectors():
    notes = []
    read = values.as_vectors(pl.Series(["[0.5, -1e-3]", "[ 0.5 -1e-3]", "[1, x]", None]), "t.c", notes)
    assert read.to_list() == [[0.5, -0.001], [0.5, -0.001], None, None]
    assert notes[0].count == 1
    assert values.as_vectors(pl.Series([[1, 2]], dtype=pl.Array(pl.Float32, 2)), "", []).to_list() == [[1, 2]]


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Int64, pl.Float64, pl.Boolean])
@pytest.mark.parametrize("rows", [0, 2])
def test_an_empty_column_of_any_type_is_empty_as_anything(dtype, rows):
    column, notes = pl.Series("c", [None] * rows, dtype=dtype), []
    read = [
        (values.as_keys(column.to_frame(), ["c"]), pl.String),
        (values.as_numbers(column, "", None, notes), pl.Float64),
        *((values.as_times(column, "", fmt, notes), pl.Int64) for fmt in (None, STEPS)),
        (values.as_booleans(column, "", notes), pl.Boolean),
        (values.as_categories(column), pl.String),
        (values.as_lists(column), pl.List(pl.String)),
        (values.as_words(column), pl.List(pl.String)),
        (values.as_vectors(column, "", notes), pl.List(pl.Float64)),
    ]
    assert [(series.to_list(), series.dtype) for series, _ in read] == [([None] * rows, wanted) for _, wanted in read]
    assert not notes


@given(
    st.lists(
        st.none() | st.text("aZ09 .-:_ß\t", max_size=6) | st.sampled_from(["2024-01-31 00:00:00", "12.00"]), max_size=5
    )
)
def test_a_few_values_read_as_they_do_among_many(texts):
    few, many = (pl.Series("a", part, pl.String) for part in (texts, texts + ["1"] * 300))
    for read in (
        values.as_text,
        values.as_categories,
        lambda series: values.as_keys(series.to_frame(), ["a"]),
        lambda series: values.as_booleans(series, "a", []),
    ):
        assert read(few).to_list() == read(many).to_list()[: len(texts)]
    assert (digest_keys(few.fill_null(""), 1) == digest_keys(many.fill_null(""), 1)[: len(texts)]).all()
