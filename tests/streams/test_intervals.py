from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from study import StudyError, read_intervals


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        (tmp_path / "contacts.csv").write_text(content)
        return read_intervals(tmp_path / "contacts.csv", **options)

    return run


@pytest.mark.parametrize("seed", range(5))
def test_merging_matches_painting_a_timeline(seed):
    rng = np.random.default_rng(seed)
    u, v = rng.choice([2, 10, 33, 7], (2, 80))
    start, length = rng.integers(1, 90, 80), rng.integers(0, 9, 80)
    painted = {}
    for *pair, begin, span in zip(u, v, start, length, strict=True):
        if pair[0] != pair[1]:
            painted.setdefault(tuple(sorted(pair)), np.zeros(100))[begin : begin + span] = 1
    expected = [
        (*pair, *(bounds + 1))
        for pair in sorted(painted)
        for bounds in np.flatnonzero(np.diff(painted[pair])).reshape(-1, 2)
    ]
    frame = pl.DataFrame({"u": u, "v": v, "start": start})
    for source in (frame.with_columns(end=start + length), frame.with_columns(duration=length).reverse()):
        assert read_intervals(source).frame.rows() == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("b,a,10,20\na,b,20,30\nc,a,50,60\n", {}),
        ("End;Node 1;Node 2;Start\n30;a;b;10\n60;a;c;50\n", {}),
        ("timestamp,caller,callee,duration\n10,b,a,20\n50,c,a,10\n", {}),
        ("b,a,10,20\nc,a,50,10\n", {"columns": "1,2,3,+4"}),
        ("a b 20\nb a 30\na c 60\n", {"width": 10}),
        (
            "u,v,start,end\na,b,1970-01-01 00:00:10,1970-01-01 00:00:30\n"
            "a,c,1970-01-01 00:00:50,1970-01-01 00:01\n",
            {},
        ),
        ("u,v,start,duration\na,b,1970-01-01 00:00:10,20\na,c,1970-01-01 00:00:50,10\n", {}),
    ],
)
def test_forms_give_the_same_intervals(read, content, options):
    assert read(content, **options).frame.rows() == [("a", "b", 10, 30), ("a", "c", 50, 60)]


def test_typed_dates_and_durations_become_seconds():
    start = datetime(1970, 1, 2)
    frame = pl.DataFrame({"u": [1], "v": [2], "start": [start], "duration": [timedelta(seconds=1.5)]})
    assert read_intervals(frame).frame.rows() == [(1, 2, 86_400, 86_401.5)]


def test_decimal_contacts_touch(read):
    content = "".join(f"a,b,{tick / 10}\n" for tick in range(1, 100))
    assert read(content, width=0.1).frame.rows() == [("a", "b", 0, 9.9)]


def test_width_is_inferred_only_from_contacts_that_run_on(read):
    found = read("".join(f"a,b,{time}\n" for time in (25, 45, 65, 125, 145)))
    assert found.frame.rows() == [("a", "b", 5, 65), ("a", "b", 105, 145)]
    assert "width 20, inferred" in found.reading
    with pytest.raises(StudyError, match="--width"):
        read("".join(f"a,{other},{60 * minute}\n" for minute, other in enumerate("bcdbcdbcd")))


def test_rows_left_out_are_counted(read):
    found = read("time,src,dst,duration\n1,a,b,5\n2,a,a,5\n3,a,c,-1\n4,a,c,-1\n5,b,c,0\n")
    assert found.frame.rows() == [("a", "b", 1, 6)]
    assert found.reading.endswith("1 self-loops, 2 with duration -1, 1 of zero length")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("u,v,start,end\n1,2,1,5\n\n1,2,9,7\n", {}, "line 4: the interval ends before"),
        ("u,v,start,duration\n1,2,1,-5\n", {}, "line 2: the interval ends before"),
        ("u,v,start,end\n1,2,1,5\n1,2,9,\n", {}, "line 3: 'end' is empty"),
        ("u,v,start,end\n1,1,1,5\n", {}, "no interval"),
        ("u,v,start,end\n1,2,2024-01-01,5\n", {}, "only one of"),
        ("u,v,start,end\n1,2,1,5\n", {"width": 2}, "drop --width"),
        ("1,2,5\n", {"width": 0}, "positive"),
        ("a,b,100,5\na,b,120,7\na,b,140,5\na,b,160,5\na,b,180,2\n", {}, r"\+DURATION"),
        ("a,b,1,100\na,b,2,130\na,b,1,170\n", {}, "--columns"),
        ("user,item,start,end\n1,2,1,5\n2,3,1,5\n", {}, "two kinds of node"),
    ],
)
def test_refusals_name_the_cause(read, content, options, cause):
    with pytest.raises(StudyError, match=cause):
        read(content, **options)


def test_real_files_need_no_options(data):
    assert len(read_intervals(data / "Contacts_Hospital.csv")) == 14_037
    assert len(read_intervals(data / "ia-contacts_hypertext2009.edges")) == 9865
    missed = (pl.read_csv(data / "calls.csv")["duration"] == -1).sum()
    assert f"{missed} with duration -1" in read_intervals(data / "calls.csv").reading
    with pytest.raises(StudyError, match="--width"):
        read_intervals(data / "CollegeMsg.txt.gz")
