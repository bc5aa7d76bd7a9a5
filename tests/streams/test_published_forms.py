"""Made-up files in the forms that people publish."""

import gzip
import json
import zipfile
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from study import StudyError, read_events, read_intervals
from study.cli.app import app
from study.streams.splits import split_events

INPUTS = Path(__file__).parent / "inputs"
MORNING, UNIX = datetime(2021, 3, 13, 8), 1_615_622_400


@pytest.mark.parametrize(
    ("name", "size", "first", "bipartite"),
    [
        ("statnet-spells.csv", 40, (1, 4, 0), False),
        ("recbole.inter", 60, (1, 3, UNIX), True),
        ("mooc_actions.tsv", 40, (0, 0, 0), False),
        ("ratings-headerless.tsv", 60, (1, 3, UNIX), False),
        ("ratings.dat", 40, (1, 1, UNIX), False),
        ("reviews.jsonl", 40, ("cy", "B000", UNIX), True),
        ("date-and-clock.csv", 40, (6, 1, MORNING), False),
        ("source-target-extra.csv", 40, ("dee", "ana", MORNING), False),
        ("subreddit-links.tsv", 12, ("club0", "topic0", MORNING), False),
        ("actor-recipient.tsv", 40, ("dee", "gus", MORNING), False),
        ("vwt.tedges", 40, ("fay", "dee", 0), False),
    ],
)
def test_files_need_no_options(name, size, first, bipartite):
    events = read_events(INPUTS / name)
    assert (len(events), events.to_frame().row(0), events.bipartite) == (size, first, bipartite)


@pytest.mark.parametrize(
    ("name", "columns"), [("year-column.csv", "source,target,year"), ("weight-then-time.edges", "1,2,4")]
)
def test_times_out_of_order_are_found(name, columns):
    assert (
        read_events(INPUTS / name).to_frame().equals(read_events(INPUTS / name, columns=columns).to_frame())
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gephi-static.csv", "has no times"),
        ("gephi-timeset.csv", "'timeset' holds values such as"),
        ("attendance.csv", "which two are the ids"),
        ("clock-only.csv", "'timeinterval' holds a clock with no date"),
        ("empty-ids-late.csv", "line 3: 'dst' is empty, the first of 11 bad rows: .* --skip-bad-rows"),
    ],
)
def test_refusals_name_the_cause(name, cause):
    with pytest.raises(StudyError, match=cause):
        read_events(INPUTS / name)


def test_only_ids_that_may_be_of_two_kinds_point_to_bipartite():
    for name in ("mooc_actions.tsv", "ratings-headerless.tsv"):
        assert "pass --bipartite" in read_events(INPUTS / name).reading
        assert "--bipartite" not in read_events(INPUTS / name, bipartite=False).reading
    assert "--bipartite" not in read_events(INPUTS / "date-and-clock.csv").reading


def test_clocks_complete_dates_or_stand_alone_on_request():
    assert read_events(INPUTS / "date-and-clock.csv").to_frame()["time"][1] == datetime(2021, 3, 13, 15)
    with pytest.raises(StudyError, match="a clock with no date"):
        read_events(INPUTS / "clock-only.csv", columns="source,target,timeinterval")
    events = read_events(INPUTS / "clock-only.csv", columns="source,target,timeinterval:%H:%M:%S%.f")
    assert events.elapsed.tolist() == [60e9 * minute for minute in range(40)]
    parts = pl.DataFrame({"a": [1], "b": [2], "y": [2021], "m": [3], "d": [4]})
    assert read_events(parts, columns="a,b,y+m+d:%Y %m %d").to_frame()["time"][0] == datetime(2021, 3, 4)


def test_a_few_years_are_split_at_whole_times():
    events = read_events(INPUTS / "few-years.csv")
    assert events.time[list(split_events(events))].tolist() == [2006, 2008]
    assert "tied times move the split to 30% and 60%" in events.reading


def test_archives(tmp_path):
    with zipfile.ZipFile(INPUTS / "one-file.zip") as archive:
        expected = read_events(archive.extract("contacts.csv", tmp_path)).to_frame()
    expected.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.gz").write_bytes(gzip.compress(expected.write_ndjson().encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.parquet", "data/a.parquet")
        archive.writestr("__MACOSX/data/._a.parquet", "")
    for path in (INPUTS / "one-file.zip", tmp_path / "a.zip", tmp_path / "a.gz"):
        assert read_events(path).to_frame().equals(expected)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(StudyError, match="holds 2 files"):
        read_events(tmp_path / "a.zip")


def test_a_spreadsheet_with_a_title_and_a_sheet_of_notes():
    with pytest.raises(StudyError, match="line 7: 'To' is empty"):
        read_events(INPUTS / "day-and-clock.xlsx")
    assert read_events(INPUTS / "day-and-clock.xlsx", skip_bad_rows=True).to_frame().rows() == [
        ("ana", "7", datetime(2021, 3, 1, 0, 30)),
        ("7", "007", datetime(2021, 3, 2, 8, 30)),
        ("ana", "1234567890123", datetime(2021, 3, 4, 0, 30)),
    ]


def test_open_ends_are_the_ends_of_the_record():
    found = read_intervals(INPUTS / "spells-inf.csv").frame.rows()
    assert len(found) == 40 and {(1, 4, 1, 2), (1, 8, 39, 40)} <= set(found)
    frame = pl.DataFrame({"u": [1, 2], "v": [2, 3], "start": [-float("inf"), 2.5], "end": [float("inf"), 4]})
    assert read_intervals(frame).frame.rows() == [(1, 2, 2.5, 4), (2, 3, 2.5, 4)]


def test_intervals_of_no_length_point_to_contacts():
    with pytest.raises(StudyError, match="--columns U,V,TIME --width W"):
        read_intervals(INPUTS / "zero-length.tsv")
    assert len(read_intervals(INPUTS / "zero-length.tsv", columns="1,2,3", width=0.125)) == 40


def test_commands_take_the_direction_and_skip_bad_rows():
    def evaluate(name, *options):
        command = ["evaluate", str(INPUTS / name), "--predictor", "edgebank", "--negatives", "uniform:20"]
        return json.loads(
            CliRunner().invoke(app, [*command, "--json", *options], catch_exceptions=False).stdout
        )[0]

    assert evaluate("statnet-spells.csv")["mrr"] == pytest.approx(1 / 3)
    assert evaluate("empty-ids-late.csv", "--skip-bad-rows")["events"] == 29
