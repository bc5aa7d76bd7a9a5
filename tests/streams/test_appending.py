"""A later file is read as the first one was, or refused."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from study import StudyError, read_events
from study.streams.reading.appending import append_events, parse_time

DAY = 86_400 * 10**9
COMPACT = "a,b,20240101;" + ";".join(f"a,b,202401{day}" for day in range(10, 20))


def frame(rows):
    return pl.DataFrame(rows, schema=["src", "dst", "time"], orient="row")


@pytest.fixture
def extend(tmp_path):
    """The last event of two files, whose lines are given with semicolons between them."""

    def run(first, columns, later, /, **options):
        for name, lines in (("first.csv", first), ("later.csv", later)):
            (tmp_path / name).write_text(lines.replace(";", "\n"))
        events = read_events(tmp_path / "first.csv", columns=columns)
        return append_events(events, tmp_path / "later.csv", **options).to_frame().row(-1)

    return run


@pytest.mark.parametrize(
    ("first", "columns", "later", "expected"),
    [
        ("from,to,time;a,b,1", "to,from,time", "from,to,time;c,d,2", ("d", "c", 2)),
        ("from,to,time;a,b,1", "2,1,3", "Time,To,From,note;2,d,c,x", ("d", "c", 2)),
        ("a,b,1", "2,1,3", "c,d,2", ("d", "c", 2)),
        ("x,y,time;a,b,1;b,c,2", None, "y,x,time;c,d,3", ("d", "c", 3)),
        ("src,dst,time,seen;a,b,1,5", "src,dst,seen", "src,dst,time,seen;c,d,9,6", ("c", "d", 6)),
        ("a,b,7,1;b,c,7,2;a,c,7,4", None, "c,d,7,5", ("c", "d", 5)),
        ("src,dst,w,time;a,b,7,1", None, "c,d,7,5", ("c", "d", 5)),
        ("x,y,z;a,b,1", "y,x,z", "time,dst,src;2,d,c", ("c", "d", 2)),
        ("from,to,time;a,b,1", None, "c,d,2", ("c", "d", 2)),
        ("a,b,01/02/2024", "1,2,3:%d/%m/%Y", "c,d,02/03/2024", ("c", "d", datetime(2024, 3, 2))),
        ("a,b,01/13/2024", None, "c,d,02/03/2024", ("c", "d", datetime(2024, 2, 3))),
        ("a,b,13/01/2024", None, "c,d,2024-02-03", ("c", "d", datetime(2024, 2, 3))),
        ("a,b,2024,1,2", "1,2,3+4+5:%Y %d %m", "c,d,2024,2,3", ("c", "d", datetime(2024, 3, 2))),
        (COMPACT, None, "c,d,20240203", ("c", "d", datetime(2024, 2, 3))),
        ("a,b,20231231", None, COMPACT, ("a", "b", 20240119)),
        ("a,b,1700000000.000000001", None, "c,d,1700000001", ("c", "d", datetime(2023, 11, 14, 22, 13, 21))),
        ("a|b|0,5;a|c|0,75", None, "c|d|1,200", ("c", "d", 1.2)),
        ("a|b|0,5;a|c|0,75", None, "c,d,30.125;c,d,30.5", ("c", "d", 30.5)),
        ("a|b|0,5;a|c|0,75", None, "c|d|30", ("c", "d", 30)),
        ("7.0,NA,1;ana,bo,2", None, "7.0,NA,3", ("7.0", "NA", 3)),
        ("7.0,8.0,1", None, "7.0,ana,3", ("7", "ana", 3)),
    ],
)
def test_a_later_file_is_read_as_the_first(extend, first, columns, later, expected):
    assert extend(first, columns, later) == expected


@pytest.mark.parametrize(
    ("first", "columns", "later", "cause"),
    [
        ("src,dst,time,seen;a,b,1,5", "src,dst,seen", "src,dst,time;c,d,9", "in 'src', 'dst', 'seen'"),
        ("x,y,time;a,b,1;b,c,2", None, "y,z,time;c,d,3", "--columns"),
        ("a,b,1", "2,1,3", "p,q,time;c,d,2", "in column 2, column 1, column 3"),
        ("a,b,x,1", "2,1,4", "c,d,2", "first events had 4"),
        ("to,from,time;a,b,1", None, "c,d,2", "--columns"),
        ("a,b,13/01/2024", None, "c,d,02/03/2024;c,d,02/13/2024", "line 2: .* dates as %d/%m/%Y"),
        ("a,b,1700000000", None, "c,d,1700000001000", "in milliseconds, but the stream's are in seconds"),
        ("a,b,01/01/2024", None, "c,d,01/02/2024", "fits both"),
        ("a|b|0,5;a|c|0,75", None, "c,d,30.125", "fits both"),
        ("a,b,13/01/2024", None, "c,d,04/25/2024", "dates as %d/%m/%Y"),
        ("7,8,1", None, "NA,ana,2", "an id is missing"),
    ],
)
def test_a_later_file_that_may_mean_something_else_is_refused(extend, first, columns, later, cause):
    with pytest.raises(StudyError, match=cause):
        extend(first, columns, later)


def test_given_columns_hold_for_their_file_and_are_kept_only_where_none_were(extend):
    assert extend("a,b,1", "2,1,3", "c,d,2", columns="1,2,3") == ("c", "d", 2)
    events = read_events(frame([(1, 2, 1)]))
    for start, last in ((events, (5, 6, 3)), (replace(events, convention=None), (6, 5, 3))):
        once = append_events(start, frame([(3, 4, 2)]), columns="dst,src,time")
        assert append_events(once, frame([(5, 6, 3)])).to_frame().row(-1) == last


def test_typed_events_keep_their_own_meaning(tmp_path):
    (tmp_path / "first.csv").write_text("src;dst;time\na;b;0,5\n")
    events = read_events(tmp_path / "first.csv", columns="dst,src,time")
    later = frame([("c", "d", 1.125)])
    assert append_events(events, later).to_frame().row(-1) == ("d", "c", 1.125)
    assert append_events(events, read_events(later)).to_frame().row(-1) == ("c", "d", 1.125)
    with pytest.raises(StudyError, match="durations"):
        append_events(events, frame([("c", "d", timedelta(seconds=2))]))


def test_a_time_is_spelled_as_the_stream_spells_it():
    events = read_events(frame([(1, 2, "31/01/2024")]))
    assert parse_time(events, "01/02/2024") == parse_time(events, "2024-02-01") == DAY


def test_appending_other_ids_and_times():
    events = read_events(frame([(7, 8, 10)]))
    longer = append_events(events, frame([("007", "7", 10.5)]))
    assert longer.to_frame().rows() == [("7", "8", 10), ("007", "7", 10.5)] and longer.nodes == 3
    with pytest.raises(StudyError, match="begin at 9, before the last known one at 10"):
        append_events(events, frame([(7, 8, 9)]))
    with pytest.raises(StudyError, match="give numbers"):
        append_events(events, frame([(7, 8, date(2024, 1, 1))]))


def test_parse_time():
    dated = read_events(frame([(1, 2, date(2024, 1, 1))]))
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    for value in (
        noon,
        noon.replace(tzinfo=None),
        "2024-01-01T13:00+01:00",
        np.datetime64("2024-01-01T12:00"),
    ):
        assert parse_time(dated, value) == DAY / 2
    numbered = read_events(frame([(1, 2, 2**60)]))
    assert parse_time(numbered, 2**60 + 1) == parse_time(numbered, str(2**60 + 1)) == 1
    for events, value in [(dated, 5), (dated, "01/02/2024"), (numbered, noon), (numbered, "soon")]:
        with pytest.raises(StudyError, match="the time"):
            parse_time(events, value)
