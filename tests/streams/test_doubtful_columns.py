"""Files whose obvious reading is wrong."""

from datetime import date, timedelta

import numpy as np
import polars as pl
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


def _drawn(values, seed):
    return np.random.default_rng(seed).integers(0, values, 200)


@pytest.mark.parametrize(
    "header",
    [
        "ego alter time source_group target_group",
        "i j time source device",
        "follower followee time source page",
    ],
)
def test_details_behind_the_ids_are_not_taken_for_them(header):
    columns = _drawn(20, 0), _drawn(20, 1), np.arange(200) * 3, _drawn(3, 2), _drawn(3, 3)
    with pytest.raises(StudyError, match="which two are the ids"):
        read_events(pl.DataFrame(dict(zip(header.split(), columns, strict=True))))


def test_a_span_of_years_is_no_pair_of_ids():
    years = {"from_year": 1990 + _drawn(9, 2), "to_year": 2000 + _drawn(9, 3)}
    frame = pl.DataFrame({"person": _drawn(20, 0), "firm": _drawn(30, 1), "time": range(200), **years})
    assert "source 'person', destination 'firm'" in read_events(frame).reading


@pytest.mark.parametrize("step", [1, -1])
def test_a_graph_sorted_by_weight_has_no_times(step):
    def graph(name):
        return pl.DataFrame(
            {"src": _drawn(20, 0), "dst": _drawn(20, 1), name: np.sort(_drawn(90, 2))[::step]}
        )

    with pytest.raises(StudyError, match="has no times"):
        read_events(graph("distance"))
    for name in (
        "shared_papers",
        "km",
        "times_cited",
        "n_days",
        "num_days",
        "updates",
        "runtime",
        "callsPerWeek",
    ):
        with pytest.raises(StudyError, match=f"'{name}' is in order, but so is a weight.*--columns"):
            read_events(graph(name))
    for name in ("days_in", "day_num", "round", "sendTime", "logtime", "t_rel", "Zeit", "V3", "column_3"):
        assert len(read_events(graph(name))) == 200


def test_a_column_in_order_is_not_passed_over_for_a_cyclic_one():
    frame = pl.DataFrame({"src": _drawn(20, 0), "dst": _drawn(20, 1), "offset": np.sort(_drawn(900, 2))})
    with pytest.raises(StudyError, match="'offset' is in order"):
        read_events(frame.with_columns(hour=pl.col("offset") % 24))


@pytest.mark.parametrize("weights", [np.arange(200)[::-1] // 3, np.arange(200) / 200])
def test_nameless_weights_show_by_pairs_that_never_repeat(tmp_path, weights):
    def read(pairs):
        pl.DataFrame([pairs // 15, pairs % 15, weights]).write_csv(tmp_path / "graph", include_header=False)
        return read_events(tmp_path / "graph")

    with pytest.raises(StudyError, match="column 3 is in order, but so is a weight"):
        read(np.random.default_rng(0).permutation(200))
    assert len(read(_drawn(200, 0))) == 200


def test_any_source_beside_items_gets_the_hint_of_two_id_spaces():
    frame = pl.DataFrame({"actor_id": _drawn(20, 0), "movie_id": _drawn(20, 1), "time": range(200)})
    assert "--bipartite" in read_events(frame).reading


@pytest.mark.parametrize("names", [("followee", "follower"), ("cited", "citing")])
def test_the_one_who_acts_is_the_source_in_any_column_order(names):
    frame = pl.DataFrame(PAIRS, list(names), orient="row").with_columns(time=pl.int_range(pl.len()))
    assert read_events(frame).to_frame()["src"].to_list() == frame[names[1]].to_list()
