import numpy as np
import polars as pl
import pytest

from study import StudyError, read_events
from study.prediction.registry import PREDICTOR
from study.streams.reading.benchmarks import load_stream
from study.sweep.streams import checked_streams, read_streams, stream_runs


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "trades.csv"
    path.write_text(",src,weight,dst,time,kind,n\n0,a,0.5,b,30,buy,1\n\n1,b,NA,c,10,sell,2\n2,c,2,a,20,,3\n")
    return path


def test_other_columns_are_named_and_kept_only_on_request(path):
    plain, some = read_events(path), load_stream(path, extra=["Weight"])
    assert plain.extra is None and plain.reading.endswith("columns left out: 'weight', 'kind', 'n'")
    assert some.extra.columns == ["weight"] and some.reading.endswith("columns left out: 'kind', 'n'")


def test_other_columns_follow_their_events(path):
    events = read_events(path, extra=True)
    assert events.extra.schema == {"weight": pl.Float64, "kind": pl.String, "n": pl.Int64}
    assert events.extra.rows() == [(None, "sell", 2), (2.0, None, 3), (0.5, "buy", 1)]
    assert events.head(1).extra.rows() == [(None, "sell", 2)]
    assert "left out" not in events.reading


def test_frames_keep_their_types_and_nameless_columns_get_names(tmp_path):
    frame = pl.DataFrame({"src": [1, 2], "dst": [2, 3], "time": [2, 1], "features": [[1.0], [2.0]]})
    assert read_events(frame, extra="features").extra["features"].to_list() == [[2.0], [1.0]]
    (tmp_path / "bare").write_text("1 2 5 1600000000\n2 3 -1 1600000009\n")
    for extra in (True, [3], ["column_3"]):
        assert read_events(tmp_path / "bare", extra=extra).extra["column_3"].to_list() == [5, -1]


@pytest.mark.parametrize(
    ("extra", "cause"), [(["price"], "no column 'price'"), (["time"], "is an id or the time")]
)
def test_wrong_names_are_refused(path, extra, cause):
    with pytest.raises(StudyError, match=cause):
        read_events(path, extra=extra)


class Weighted:
    extra_columns = True

    def fit(self, train):
        self.total = np.zeros((train.nodes, train.nodes))
        self.update(train.src, train.dst, train.time, train.extra)

    def score(self, src, time, candidates):
        return self.total[src, candidates]

    def update(self, src, dst, time, extra):
        np.add.at(self.total, (src, dst), extra["weight"])


def ring(weight):
    """Each node always writes to the next, which a positive weight ranks first and a negative one last."""
    time = np.arange(100)
    return pl.DataFrame({"src": time % 5, "dst": (time + 1) % 5, "time": time, "weight": weight})


@pytest.mark.parametrize(("weight", "mrr"), [(1.0, 1.0), (-1.0, 0.2)])
def test_a_design_brings_other_columns_to_a_model_that_asks(tmp_path, weight, mrr):
    ring(weight).write_csv(tmp_path / "ring.csv")
    streams = checked_streams(
        {"data": str(tmp_path / "ring.csv"), "predictors": Weighted, "negatives": "all"}
    )
    events = read_streams(streams)
    run = next(stream_runs(streams, [PREDICTOR.resolve(Weighted)], 0, events))
    assert run.evaluate(events["ring.csv"])["evaluation"][0]["mrr"] == pytest.approx(mrr)
