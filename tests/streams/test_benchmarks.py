import io
import os
import pickle
import threading
import zipfile
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from study import StudyError, load_benchmark, read_events
from study.cli.app import app
from study.streams.reading import catalogue, pickles
from study.streams.reading.appending import append_events
from study.streams.reading.benchmarks import load_stream
from study.streams.reading.catalogue import TGB, TGB_SEQ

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
        (pickle.dumps({1: np.arange(9)})[:-20], "download it again"),
    ],
)
def test_other_pickles_are_refused(tmp_path, content, cause):
    make_tgb(tmp_path, "tgbl-uci")
    (tmp_path / "tgbl_uci/tgbl-uci_test_ns.pkl").write_bytes(content)
    with pytest.raises(StudyError, match=cause):
        load_benchmark("tgbl-uci", tmp_path)


def make_tgb_seq(root, name):
    rng = np.random.default_rng(1)
    split = np.repeat([0, 1, 2], [60, 20, 20])
    frame = pl.DataFrame(
        {
            "src": rng.integers(10, 30, 100),
            "dst": rng.integers(1, 6, 100),
            "time": np.arange(100.0),
            "split": split,
        }
    )
    frame = frame.sort("split", "src")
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
    with pytest.raises(
        StudyError, match=r"tgbl-wiki_edgelist_v2\.csv, .* in .*tgbl_wiki: run `study download tgbl-wiki --"
    ):
        load_stream("tgbl-wiki", root=tmp_path)
    with pytest.raises(StudyError, match="the benchmarks are tgbl-wiki"):
        load_stream("tgbl-wikipedia", root=tmp_path)
    with pytest.raises(StudyError, match="Patent is not offered"):
        load_stream("Patent", root=tmp_path)
    with pytest.raises(StudyError, match="drop --columns"):
        load_stream("tgbl-wiki", root=tmp_path, columns="1,2,3")
    assert not list(tmp_path.iterdir())


def test_a_path_is_never_unpickled(tmp_path):
    path = tmp_path / "tgbl-uci_test_ns.pkl"
    path.write_bytes(pickle.dumps({(1, 2, 3): np.arange(9)}))
    with pytest.raises(StudyError, match="neither text nor Parquet"):
        load_stream(str(path))


def same_lists(first, second):
    return all(
        np.array_equal(ours, theirs)
        for part in first.official_negatives
        for ours, theirs in zip(first.official_negatives[part], second.official_negatives[part], strict=True)
    )


def test_pickles_are_opened_once_until_they_or_their_copies_change(tmp_path, monkeypatch):
    make_tgb(tmp_path, "tgbl-uci")
    first, opened, unpickle = load_benchmark("tgbl-uci", tmp_path), [], pickles._unpickle
    monkeypatch.setattr(pickles, "_unpickle", lambda path: opened.append(path.name) or unpickle(path))
    assert same_lists(first, load_benchmark("tgbl-uci", tmp_path)) and not opened
    copy, test = (tmp_path / f"tgbl_uci/tgbl-uci_{name}" for name in ("val_ns.lists.npz", "test_ns.pkl"))
    copy.write_bytes(copy.read_bytes()[:-40])
    assert same_lists(first, load_benchmark("tgbl-uci", tmp_path)) and opened == ["tgbl-uci_val_ns.pkl"]
    test.write_bytes(pickle.dumps({key: ids[:1] for key, ids in pickle.loads(test.read_bytes()).items()}))
    assert set(np.diff(load_benchmark("tgbl-uci", tmp_path).official_negatives["test"].offsets)) == {1}


def test_the_root_that_tgb_takes_is_found(tmp_path, monkeypatch):
    oracle = make_tgb(tmp_path, "tgbl-uci")
    root = os.path.relpath(tmp_path, pytest.importorskip("tgb.utils.info").PROJ_DIR)
    elsewhere = tmp_path.joinpath(*"abcdefghijklmnop")
    elsewhere.mkdir(parents=True)
    monkeypatch.chdir(elsewhere)
    assert len(load_benchmark("tgbl-uci", root)) == len(oracle.full_data["sources"])


@pytest.mark.parametrize(("name", "row"), [("tgbl-wiki", (0, 0.5, -0.25)), ("tgbl-coin", (3, 4))])
def test_a_benchmark_gives_its_other_columns(tmp_path, name, row):
    make_tgb(tmp_path, name)
    assert load_stream(name, root=tmp_path, extra=True).extra.rows() == [row] * 200


def test_addresses_are_those_of_tgb():
    published = pytest.importorskip("tgb.utils.info").DATA_URL_DICT
    for name in TGB:
        assert set(catalogue.benchmark_named(name).files.values()) == {published[name]}


@pytest.fixture
def publisher(monkeypatch):
    """The files that a server on loopback offers in place of both publishers, each with its stated size."""
    offered = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in offered:
                return self.send_error(404)
            content, size = offered.pop(self.path)
            self.send_response(200)
            self.send_header("Content-Length", size or len(content))
            self.end_headers()
            return self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("TGB_ADDRESS", "TGB_SEQ_ADDRESS"):
            monkeypatch.setattr(catalogue, name, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield offered
        server.shutdown()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_downloading_a_tgb_archive(tmp_path, publisher):
    make_tgb(tmp_path, "tgbl-wiki")
    files = {f"../{path.name}": path.read_bytes() for path in (tmp_path / "tgbl_wiki").iterdir()}
    publisher["/tgbl-wiki-v2.zip"] = zipped(files), None
    with pytest.raises(StudyError, match="study download"):
        load_benchmark("tgbl-wiki", tmp_path / "root")
    # The server gives each file once, so the second command succeeds only by asking for nothing.
    for _ in range(2):
        command = ["download", "tgbl-wiki", "--data-root", str(tmp_path / "root")]
        assert "200 events" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert same_lists(load_benchmark("tgbl-wiki", tmp_path), load_benchmark("tgbl-wiki", tmp_path / "root"))
    written = [path for path in (tmp_path / "root").rglob("*") if path.is_file()]
    assert len(written) == 5 and {path.parent.name for path in written} == {"tgbl_wiki"}


def test_downloading_adds_only_missing_files(tmp_path, publisher):
    make_tgb_seq(tmp_path, "Yelp")
    expected, negatives = load_benchmark("Yelp", tmp_path), tmp_path / "Yelp/Yelp_test_ns.npy"
    publisher["/Yelp/resolve/main/Yelp_test_ns.npy"] = negatives.read_bytes(), None
    negatives.unlink()
    assert same_lists(expected, load_benchmark("yelp", tmp_path, download=True))


@pytest.mark.parametrize(
    ("offer", "cause"),
    [
        (None, "404"),
        ((b"PK", 100), "ended after 2 of 100 bytes"),
        ((b"PK", 10**18), "no room on the disk"),
        ((b"<html>Moved</html>", None), "not a zip file"),
        ((zipped({"tgbl-uci_edgelist.csv": ""}), None), "has no tgbl-uci_val_ns.pkl"),
    ],
    ids=["absent", "cut short", "too large", "no zip", "incomplete"],
)
def test_a_failed_download_leaves_no_file(tmp_path, publisher, offer, cause):
    if offer:
        publisher["/tgbl-uci.zip"] = offer
    with pytest.raises(StudyError, match=f"cannot download http://127.*{cause}"):
        load_benchmark("tgbl-uci", tmp_path, download=True)
    assert not list((tmp_path / "tgbl_uci").iterdir())
