import os
import pickle
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from study import StudyError, load_benchmark, read_events
from study.streams.reading.benchmarks import TGB, TGB_SEQ, load_stream
from study.streams.reading.events import append_events

SHIFTED = ("wiki", "uci", "enron", "subreddit", "lastfm")


def make_tgb(root, name, days=False):
    """Write a small data set in TGB's layout, and return it as TGB's own loader reads it."""
    dataset = pytest.importorskip("tgb.linkproppred.dataset")
    rng = np.random.default_rng(len(name))
    short = name.removeprefix("tgbl-")
    version = "_v2" if short in ("wiki", "review", "coin", "flight") else ""
    folder = root / f"tgbl_{short}"
    folder.mkdir()
    # Destinations are even, so TGB's range of candidates holds ids that no event has.
    events = zip(
        rng.integers(1, 12, 200), 2 * rng.integers(1, 9, 200), np.sort(rng.integers(1, 29, 200)), strict=True
    )
    if short in SHIFTED:
        lines = ["user_id,item_id,timestamp,state_label,comma_separated_list_of_features"]
        lines += [f"{u},{v},{t}.75,0,0.5,-0.25" for u, v, t in events]
    else:
        lines = ["ts,src,dst,first,second"]
        lines += [f"{f'2019-01-{t:02}' if days else t},0x{u},0x{v},3,4" for u, v, t in events]
    (folder / f"{name}_edgelist{version}.csv").write_text("\n".join(lines) + "\n")
    airports = "airport_code,type,continent,iso_region,longitude,latitude\n"
    (folder / "airport_node_feat_v2.csv").write_text(airports)
    oracle = dataset.LinkPropPredDataset(name, os.path.relpath(root, dataset.PROJ_DIR), download=False)
    src, dst, time = (oracle.full_data[key] for key in ("sources", "destinations", "timestamps"))
    pool = np.arange(dst.min(), dst.max() + 1)
    for part, mask, protocol in (("val", oracle.val_mask, 4), ("test", oracle.test_mask, 5)):
        negatives = {
            key: rng.permutation(pool[pool != key[1]])[: rng.integers(1, 9)].astype(rng.choice(["i8", "f8"]))
            for key in zip(src[mask], dst[mask], time[mask], strict=True)
        }
        (folder / f"{name}_{part}_ns{version}.pkl").write_bytes(pickle.dumps(negatives, protocol))
    oracle.load_val_ns()
    oracle.load_test_ns()
    return oracle


@pytest.mark.parametrize(("name", "days"), [*((name, False) for name in TGB), ("tgbl-flight", True)])
def test_tgb_matches_its_own_loader(tmp_path, name, days):
    oracle = make_tgb(tmp_path, name, days)
    events = load_benchmark(name, tmp_path)
    src, dst, time = (oracle.full_data[key] for key in ("sources", "destinations", "timestamps"))
    theirs = np.full(events.nodes, -1)
    if events.bipartite:
        theirs[:] = events.ids.to_numpy()
        theirs[events.pool] += src.max() + 1
    else:
        theirs[events.src], theirs[events.dst] = src, dst
    assert len(set(theirs)) == events.nodes
    assert np.array_equal([theirs[events.src], theirs[events.dst], events.time], [src, dst, time])
    assert sorted(theirs[events.pool]) == list(range(oracle.min_dst_idx, oracle.max_dst_idx + 1))
    assert events.official_split == (oracle.train_mask.sum(), len(src) - oracle.test_mask.sum())
    for part, mode, mask in (("validation", "val", oracle.val_mask), ("test", "test", oracle.test_mask)):
        offsets, codes = events.official_negatives[part]
        ours = [theirs[row].tolist() for row in np.split(codes, offsets[1:-1])]
        assert ours == oracle.negative_sampler.query_batch(src[mask], dst[mask], time[mask], split_mode=mode)


def test_a_benchmark_has_the_codes_of_its_file_and_takes_new_events(tmp_path):
    make_tgb(tmp_path, "tgbl-uci")
    events = load_stream("tgbl-uci", root=tmp_path)
    plain = read_events(tmp_path / "tgbl_uci/tgbl-uci_edgelist.csv")
    assert np.array_equal([events.src, events.dst], [plain.src, plain.dst])
    longer = append_events(events, pl.DataFrame({"src": [3], "dst": [3], "time": [99]}))
    assert longer.nodes == events.nodes
    assert longer.to_frame().row(-1) == (3, 3, 99)
    assert longer.src[-1] != longer.dst[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({(1, 2, 3): Fraction(1, 2)}), "fractions.Fraction"),
        (pickle.dumps({(1, 2, 3): np.array([None])}), "type object"),
        (pickle.dumps([1]), "no dictionary"),
        (pickle.dumps({}), "no negatives for the event"),
        (pickle.dumps({1: np.arange(9)})[:-20], "fetch it again"),
    ],
)
def test_other_pickles_are_refused(tmp_path, content, cause):
    make_tgb(tmp_path, "tgbl-uci")
    (tmp_path / "tgbl_uci/tgbl-uci_test_ns.pkl").write_bytes(content)
    with pytest.raises(StudyError, match=cause):
        load_benchmark("tgbl-uci", tmp_path)


def make_tgb_seq(root, name):
    rng = np.random.default_rng(1)
    split = np.repeat([-1, 0, 1, 2], [10, 50, 20, 20])
    frame = pl.DataFrame(
        {
            "src": rng.integers(10, 30, 100),
            "dst": rng.integers(1, 6, 100),
            "time": np.arange(100.0),
            "split": split,
        }
    )
    frame = frame.sort("split", "src") if name == "Patent" else frame.filter(split >= 0)
    negatives = rng.integers(6, 10, (20, 100))
    (root / name).mkdir()
    frame.with_row_index("").write_csv(root / name / f"{name}.csv")
    np.save(root / name / f"{name}_test_ns.npy", negatives)
    return frame, negatives


@pytest.mark.parametrize("name", TGB_SEQ)
def test_tgb_seq_keeps_each_test_event_with_its_negatives(tmp_path, name):
    frame, negatives = make_tgb_seq(tmp_path, name)
    events = load_stream(name.lower(), root=tmp_path)
    assert events.to_frame().rows() == frame.sort("time").drop("split").rows()
    assert events.official_split == (len(frame) - 40, len(frame) - 20)
    assert list(events.official_negatives) == ["test"]
    offsets, codes = events.official_negatives["test"]
    expected = dict(zip(frame.filter(split=2)["time"], negatives.tolist(), strict=True))
    ours = [events.ids.gather(row).to_list() for row in np.split(codes, offsets[1:-1])]
    assert ours == [expected[time] for time in events.time[-20:]]
    assert sorted(events.ids.gather(events.pool)) == list(range(1, 10))


def test_damaged_tgb_seq_files_are_refused(tmp_path):
    frame, negatives = make_tgb_seq(tmp_path, "Yelp")
    np.save(tmp_path / "Yelp/Yelp_test_ns.npy", negatives[1:])
    with pytest.raises(StudyError, match="one row for each test event"):
        load_benchmark("Yelp", tmp_path)
    frame.drop("split").write_csv(tmp_path / "Yelp/Yelp.csv")
    with pytest.raises(StudyError, match="is not Yelp as published"):
        load_benchmark("Yelp", tmp_path)


def test_missing_files_are_named_and_nothing_is_written(tmp_path):
    with pytest.raises(StudyError, match=r"tgbl-wiki_edgelist_v2\.csv, .* in .*tgbl_wiki"):
        load_stream("tgbl-wiki", root=tmp_path)
    with pytest.raises(StudyError, match="the benchmarks are tgbl-wiki"):
        load_stream("tgbl-wikipedia", root=tmp_path)
    with pytest.raises(StudyError, match="drop --columns"):
        load_stream("tgbl-wiki", root=tmp_path, columns="1,2,3")
    assert not list(tmp_path.iterdir())


def test_a_path_is_never_unpickled(tmp_path):
    path = tmp_path / "tgbl-uci_test_ns.pkl"
    path.write_bytes(pickle.dumps({(1, 2, 3): np.arange(9)}))
    with pytest.raises(StudyError, match="neither text nor Parquet"):
        load_stream(str(path))
