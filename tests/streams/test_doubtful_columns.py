"""Files whose obvious reading is wrong."""

from datetime import date, timedelta

import numpy as np
import pytest

from study import StudyError, read_events

RNG = np.random.default_rng(0)
PAIRS = RNG.integers(0, 30, (400, 2)).tolist()
DAYS = [date(2023, 11, 1) + timedelta(event // 4) for event in range(400)]


def write(path, header, row):
    lines = [row(u, v, day, int(RNG.integers(500))) for (u, v), day in zip(PAIRS, DAYS, strict=True)]
    path.write_text("\n".join([header, *lines]))
    return path


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("src,dst,day,posted", lambda u, v, day, n: f"{u},{v},{day.day},{day.toordinal() * 2300}"),
        ("from,to,year,month,day", lambda u, v, day, n: f"{u},{v},{day.year},{day.month},{day.day}"),
        ("caller,callee,start,time", lambda u, v, day, n: f"{u},{v},{day},{n}"),
        ("user_id,friend_id,timestamp,page", lambda u, v, day, n: f"{u},{v},{day},{100 + n}"),
        ("", lambda u, v, day, n: f"{u} {v} {n}.{n % 90 + 10}"),
        ("", lambda u, v, day, n: f"{2000 + n % 9} {u} {v + n % 40}"),
    ],
)
def test_a_doubtful_column_is_refused(tmp_path, header, row):
    with pytest.raises(StudyError, match="--columns"):
        read_events(write(tmp_path / "events.csv", header, row))


@pytest.mark.parametrize("spelling", ["%m%d%Y", "%d%m%Y"])
def test_dates_without_separators_keep_their_order(tmp_path, spelling):
    path = write(tmp_path / "events.csv", "src,dst,date", lambda u, v, day, n: f"{u},{v},{day:{spelling}}")
    assert read_events(path).to_frame()["time"].dt.date().to_list() == DAYS
