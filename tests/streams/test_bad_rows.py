import numpy as np
import polars as pl
import pytest

from study import StudyError, read_events, read_intervals
from study.streams.reading import text

BAD = ["1,,5,0", ",,soon,0", "NA,2,5,0", "Total,2,soon,0", "1,2,16", "1,2,5,0,7", "1,2,,0", "NA,2,nan,0"]


@pytest.mark.parametrize("seed", range(4))
def test_skipping_equals_removing_the_rows(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 400)
    rng = np.random.default_rng(seed)
    rows = [",".join(map(str, row)) for row in rng.integers(0, 50, (200, 4))]
    (tmp_path / "clean").write_text("\n".join(["src,dst,time,weight", *rows]))
    for row in BAD:
        rows.insert(rng.integers(len(rows)), row)
    (tmp_path / "dirty").write_text("\n".join(["src,dst,time,weight", *rows]))
    first = 2 + min(map(rows.index, BAD))
    with pytest.raises(StudyError, match=f"line {first}: .* the first of 8 bad rows"):
        read_events(tmp_path / "dirty")
    found, clean = (
        read_events(tmp_path / name, extra=True, skip_bad_rows=True) for name in ("dirty", "clean")
    )
    assert found.to_frame().equals(clean.to_frame()) and found.extra.equals(clean.extra)
    assert found.ids.equals(clean.ids, check_dtypes=True)
    assert f"bad rows left out: 8, from line {first} on" in found.reading and "bad" not in clean.reading


def test_a_bad_date_does_not_settle_day_and_month(tmp_path):
    (tmp_path / "a").write_text("src,dst,time\na,b,01/02/2024\na,b,99/99/2024\na,b,03/02/2024\n")
    with pytest.raises(StudyError, match="fits both"):
        read_events(tmp_path / "a", skip_bad_rows=True)


def test_a_broken_record_is_a_bad_row(tmp_path):
    (tmp_path / "a").write_text('{"src": 1, "dst": 2, "t": 3}\n\n{"src": 1, "ds\n{"src": 1, "t": 3}\n')
    with pytest.raises(StudyError, match=r"line 3: .* the first of 2"):
        read_events(tmp_path / "a")
    assert read_events(tmp_path / "a", skip_bad_rows=True).to_frame().rows() == [(1, 2, 3)]


def test_intervals_skip_bad_rows_too():
    frame = pl.DataFrame({"u": ["c", "", "b", "a"], "v": "d", "start": [1, 1, 9, 2], "end": [5, 5, 7, 3]})
    found = read_intervals(frame, skip_bad_rows=True)
    assert found.frame.rows() == [("a", "d", 2, 3), ("c", "d", 1, 5)]
    assert "bad rows left out: 2, from row 2 on" in found.reading
    with pytest.raises(StudyError, match="every row is bad"):
        read_intervals(frame.slice(1, 2), skip_bad_rows=True)


def test_ids_that_r_writes_with_an_exponent_are_their_numbers(tmp_path):
    (tmp_path / "a").write_text('src,dst,time\n1e+05,100000,1\n"100,000",7,2\n')
    assert read_events(tmp_path / "a").ids.to_list() == [100_000, 7]
