from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrawl_dask.errors import UsageError
from ccrawl_dask.spellings import format_size, parse_date, parse_size

SIZES = {
    2**20: ["1MiB", "1 mib", "1Mi", 2**20, "1,048,576", "1024KiB"],
    10**6: ["1 MB", "1M", "1e6", 1e6, "1_000_000", "1,000 kB"],
    64_000: ["64k", " 64 KB "],
    3 * 2**29: ["1.5 GiB"],
    0: [0, "0", "0B"],
}
MARCH_FIRST = [
    *("2024-03-01", "2024/03/01", "2024.3.1", "20240301", 20240301, date(2024, 3, 1)),
    *("1 March 2024", "March 1st, 2024", "01-Mar-2024", "Friday, 1 March 2024"),
]
NOON = [
    *(
        "20240301120000",
        20240301120000,
        "2024-03-01 12:00:00",
        "2024-03-01T12:00:00.250Z",
        "20240301T120000Z",
    ),
    *("2024-03-01T19:00:00+07:00", "2024-03-01T06:30:00-0530", "2024-03-01 12:00:00.000 UTC", 1709294400),
    *("2024-03-01 14:00:00 UTC+2", "Fri Mar 1 12:00:00 2024", 1709294400_000),
    *("Fri, 01 Mar 2024 12:00:00 GMT", "1 Mar 2024 12:00:00 PM", datetime(2024, 3, 1, 12)),
    datetime(2024, 3, 2, 1, tzinfo=timezone(timedelta(hours=13))),
]


@pytest.mark.parametrize("size", SIZES)
def test_sizes(size):
    assert [parse_size(spelling) for spelling in SIZES[size]] == [size] * len(SIZES[size])


@pytest.mark.parametrize(
    "spelling",
    ["", "-1", "1.5", "1.000", "MiB", "1 XB", "1e99", "1,5GiB", "1e999", "nan", True, None, "1..2"],
)
def test_what_is_no_size_is_refused(spelling):
    with pytest.raises(UsageError):
        parse_size(spelling)


def test_sizes_are_shown_in_the_largest_unit():
    assert [format_size(size) for size in (0, 1023, 1024, 2**20 - 1)] == [
        "0 B",
        "1023 B",
        "1.0 KiB",
        "1.0 MiB",
    ]


def test_a_period_has_a_first_and_a_last_second():
    def period(spelling):
        return parse_date(spelling), parse_date(spelling, end=True)

    assert period(2024) == ("20240101000000", "20241231235959")
    assert {*map(period, ["2024-02", 202402, "Feb 2024", "02/2024"])} == {
        ("20240201000000", "20240229235959")
    }
    assert {*map(period, MARCH_FIRST)} == {("20240301000000", "20240301235959")}
    assert {*map(period, NOON)} == {("20240301120000", "20240301120000")}
    assert period("2024030112") == period("2024-03-01T14+02") == ("20240301120000", "20240301125959")
    assert period("2024-03-01 00:00:00") == period("1 March 2024 00:00:00") == ("20240301000000",) * 2
    assert period("13/02/2024") == period("02/13/2024") == period("2024-02-13")


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("01/02/2024", "ambiguous.*2024-02-01 or 2024-01-02"),
        ("24-03-01", "four digits"),
        ("2023-02-29", "day"),
        ("2024-13", "write it like"),
        ("2024031", "write it like"),
        ("2024-03-01 12:00 EST", "write it like"),
        (2024.1, "fraction"),
        ("0001-01-01T00:00+05", "year"),
        ("1.2.2024 12:00", "ambiguous"),
        ("Fri, 01/02/2024", "ambiguous"),
        ("01/02/24 12:00+0200", "four digits"),
        ("now", "four digits"),
        ("1 March", "four digits"),
        (None, "write it like"),
    ],
)
def test_a_refused_date_says_why(spelling, cause):
    with pytest.raises(UsageError, match=cause):
        parse_date(spelling)


@given(st.datetimes(datetime(1901, 1, 1), datetime(2998, 1, 1)), st.integers(-14 * 60, 14 * 60))
def test_any_iso_time_is_read_as_python_reads_it(moment, minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_date(moment.isoformat()) == f"{moment.astimezone(UTC):%Y%m%d%H%M%S}"


@given(
    st.lists(st.sampled_from([*"0129-/.,:+_ Tzek²٣", "2024", "12", "mar", "pm", "iB"]), max_size=9).map(
        "".join
    )
)
def test_any_text_gives_a_value_or_a_usage_error(text):
    for parse, is_right in (
        (parse_size, lambda size: size >= 0),
        (parse_date, lambda stamp: parse_date(stamp) == stamp <= parse_date(text, end=True)),
    ):
        try:
            value = parse(text)
        except UsageError:
            continue
        assert is_right(value)
