"""Times in every spelling, on one clock."""

from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

from propsage import values
from propsage.errors import DataError, SettingError
from propsage.schema import DAY_FIRST, STEPS

MOMENT = datetime(2024, 1, 31, 10, 15, 0, 250_000)


def read(*column, fmt=None, notes=None, **options):
    times = values.as_times(pl.Series(column), "t.c", fmt, [] if notes is None else notes, **options)
    return times.cast(pl.Datetime("us")).to_list()


@pytest.mark.parametrize(
    ("fmt", "written"),
    [
        ("epoch seconds", [1706696100.25, "1706696100.250", "1.70669610025e9"]),
        ("epoch milliseconds", [1706696100250, 1706696100250.0, "1706696100250", " 1706696100250.0"]),
        ("epoch microseconds", [1706696100250000, "1706696100250000.4"]),
        ("epoch nanoseconds", [1706696100250000999, "1706696100250000999"]),
    ],
)
def test_an_epoch_in_any_type_alone_or_among_dates(fmt, written):
    zoned = MOMENT.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2)))
    for value in [*written, MOMENT, zoned, zoned.isoformat()]:
        assert read(value, None, fmt=fmt) == [MOMENT, None]
        assert read(str(value), "2020-02-02", fmt=fmt) == [MOMENT, datetime(2020, 2, 2)]


@pytest.mark.parametrize(
    ("fmt", "value", "expected"),
    [
        ("YYYY", 2024, datetime(2024, 1, 1)),
        ("YYYYMM", 202402.0, datetime(2024, 2, 1)),
        ("YYYYWW", "202405", datetime(2024, 1, 29)),
        ("YYMMDD", 930705, datetime(1993, 7, 5)),
        ("YYMMDD", 50705, datetime(2005, 7, 5)),
        ("YYMMDDHH", 14102109, datetime(2014, 10, 21, 9)),
        ("YYYYMMDDHHMM", 202401311015, datetime(2024, 1, 31, 10, 15)),
        ("epoch days", 19753, datetime(2024, 1, 31)),
        ("epoch seconds", -86400, datetime(1969, 12, 31)),
        (None, 20240131, datetime(2024, 1, 31)),
        (None, 99991231, datetime(9999, 12, 31)),
        (None, "2024-W05", datetime(2024, 1, 29)),
        (None, "2024Q3", datetime(2024, 7, 1)),
        (None, "03/2024", datetime(2024, 3, 1)),
        (None, "2024-01-31T11:00+01:00[Europe/Paris]", datetime(2024, 1, 31, 10)),
        (None, "-infinity", datetime(1, 1, 1)),
        (None, "infinity", None),
        (None, "0000-00-00 00:00:00.000000", None),
        ("epoch seconds, empty before 1971-01-01", 0, None),
        ("empty before 1971-01-01", date(1900, 1, 1), None),
        ("empty before 1971-01-01", "1971-01-01", datetime(1971, 1, 1)),
    ],
)
def test_other_spellings(fmt, value, expected):
    assert read(value, fmt=fmt) == [expected]


@pytest.mark.parametrize(("fmt", "value"), [("YYYYMM", 202413), ("YYMMDD", 930231), ("epoch seconds", 1706696100250)])
def test_a_number_that_does_not_fit_its_format_is_named(fmt, value):
    with pytest.raises(DataError, match=rf"t\.c holds '{value}'.*{fmt}"):
        read(value, fmt=fmt)


def test_a_file_in_the_other_order_is_read_wholly_so_with_a_warning_and_live_rows_never():
    notes = []
    assert read("01/02/2024", "01/13/2024", fmt=DAY_FIRST, notes=notes) == [datetime(2024, 1, 2), datetime(2024, 1, 13)]
    assert [note.kind for note in notes] == ["warning"]
    with pytest.raises(DataError, match="01/13/2024"):
        read("01/02/2024", "01/13/2024", fmt=DAY_FIRST, as_recorded=True)
    with pytest.raises(values.AmbiguousDateError):
        read("01/02/2024", "01/13/2024", as_recorded=True)


@pytest.mark.parametrize(
    ("text", "fmt", "seconds"),
    [
        ("30d", None, 2592000),
        ("1.5 H", None, 5400),
        ("2 weeks", "YYYYMM", 1209600),
        ("0", None, 0),
        ("86400", "epoch seconds", 86400),
        ("86400000", "epoch milliseconds", 86400),
        ("1d", "epoch nanoseconds", 86400),
    ],
)
def test_delays(text, fmt, seconds):
    assert values.parse_delay(text, fmt) == seconds * 10**6


@pytest.mark.parametrize(
    ("text", "fmt"), [("30", None), ("30d", STEPS), ("-1d", None), ("5ms", None), ("1mo", None), ("9" * 17 + "w", None)]
)
def test_bad_delays(text, fmt):
    with pytest.raises(SettingError):
        values.parse_delay(text, fmt)
