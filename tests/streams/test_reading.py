import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pytest

from study import StudyError, read_events
from study.streams.reading import ids, table, text
from study.streams.reading.appending import append_events

T = 1_600_000_000
ROWS = [
    (u, v, T + 70 * step) for step, (u, v) in enumerate([(5, 3), (3, 8), (9, 3), (5, 8), (8, 5), (3, 3)] * 3)
]


def lines(form, header="", footer=""):
    return (
        header
        + "".join(form.format(u=u, v=v, t=t, n=n, w=n % 2) + "\n" for n, (u, v, t) in enumerate(ROWS, 1))
        + footer
    )


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "events [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_events(path, **options)

    return run


def literal(rows, bipartite=False):
    """Codes, ids and times by the definition."""
    rows, codes = sorted(rows, key=lambda row: row[2]), {}
    pairs = [
        [codes.setdefault((bipartite and side, row[side]), len(codes)) for side in (0, 1)] for row in rows
    ]
    return pairs, [name for _, name in codes], [row[2] for row in rows]


def contents(events):
    sources, destinations = set(events.src.tolist()), set(events.dst.tolist())
    rule, pool = (
        ("nodes", sources | destinations) if sources & destinations else ("destinations", destinations)
    )
    assert (events.pool_rule, events.pool.tolist()) == (rule, sorted(pool))
    return np.column_stack([events.src, events.dst]).tolist(), events.ids.to_list(), events.time.tolist()


PLAIN = lines("{u},{v},{t}", "src,dst,time\n")
FORMS = {
    "plain": PLAIN,
    "no header": lines("{u},{v},{t}"),
    "semicolons": lines("{u};{v};{t},0", "sep=;\nFrom;To;Time Stamp\n"),
    "bars": lines("{u} | {v} | {t}", "a | b | c\n"),
    "aligned": lines("  {u:<4} {v:>5}\t{t} "),
    "quoted": lines('"{u}", "{v}", "{t}"', '"SOURCE","TARGET","TS"\n'),
    "reordered": lines("{t},{v},x,{u}", "timestamp,receiver_id,note,sender_id\n"),
    "title": lines("{u},{v},{t}", "Messages, May 2020\n,,\n\nsrc,dst,time\n", ",,\n\n"),
    "spaced title": lines("{u} {v} {t}", "Messages from staff to students 2020\n"),
    "comments": lines("{u},{v},{t}\n# it's \"checked", "// by script\n#1,2,3\n"),
    "commented header": lines("{v}\t{u}\t{t}", "# Directed graph\n# ToNodeId\tFromNodeId\tTime\n"),
    "konect": lines("{u} {v}\t1\t{t}", "% asym positive\n% 18 4 4\n"),
    "dyglib": lines("{n},{u},{v},{t}.0,0,{n}", ",u,i,ts,label,idx\n"),
    "sociopatterns": lines("{t} {u} {v} A B", "t i j Ci Cj\n"),
    "time first": lines("{t}\t{u}\t{v}\tMED\tADM"),
    "rating": lines("{u},{v},{w},{t}"),
    "label": lines("{u},{v},{t},{w}"),
    "row names": lines('"{n}" {u} {v} {t}', '"from" "to" "time"\n'),
    "numbered header": lines("{u},{v},{t}", "0,1,2\n"),
    "float ids": lines("{u},{v}.0,{t}"),
    "exponent ids": lines("{u:.18e},{v},{t}"),
    "double colons": lines("{u}::{v}::{w}::{t}"),
    "constant weight": lines("{u} {v} 1 {t}"),
    "json lines": lines('{{"time": {t}, "to": {v}, "from": "{u}", "x": NaN, "y": [{{}}]}}\n'),
    "json array": lines('{{"src": {u}, "dst": {v}, "t": {t}}},', "[\n")[:-2] + "]",
    "head first": lines("{u},x,{v},{t}", "head,relation,tail,time\n"),
    "statnet reordered": lines("{v},{u},{t}", "head,tail,onset\n"),
    "tail first": lines("{u},{v},{t}", "tail,head,time\n"),
    "marked sides": lines("{n},{v},{u},{t}", "row,ip_dst,ip_src,seen\n"),
    "hour beside the time": lines("{u},{v},{w},{t}", "src,dst,hour,posted\n"),
    "trailing separator": lines("{u},{v},{t},"),
    "thousands": lines('{u},{v},"{t:,}"'),
    "notes over lines": lines('{u},{v},{t},"a,\nb"', "src,dst,time,note\n"),
    "crlf": PLAIN.replace("\n", "\r\n").rstrip(),
    "cr": PLAIN.replace("\n", "\r"),
    "gzip": gzip.compress(PLAIN.encode("utf-16")),
    "bzip2": bz2.compress(PLAIN.encode("utf-8-sig")),
    "xz": lzma.compress(PLAIN.encode("utf-16-le")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block", [50, 10_000])
def test_forms_give_the_same_events(read, monkeypatch, form, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    events = read(FORMS[form])
    assert contents(events) == literal(ROWS)
    assert (events.time.dtype, events.bipartite, events.dated) == (np.int64, False, False)


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(ROWS, schema=["src", "dst", "time"], orient="row")
    frame.write_parquet(tmp_path / "a[1].bin")
    pandas = frame.to_pandas()
    sources = [frame, frame.lazy(), frame.cast(pl.Float64), tmp_path / "a[1].bin", pandas.set_index("time")]
    for source in [*sources, pd.DataFrame(ROWS), pandas.assign(other=1j).iloc[:, ::-1]]:
        assert contents(events := read_events(source)) == literal(ROWS)
        assert read_events(events) is events
    as_text = read_events(pandas.astype({"src": object, "dst": "category"}))
    assert contents(as_text) == literal([(str(u), str(v), t) for u, v, t in ROWS])


@pytest.mark.parametrize("seed", range(4))
def test_random_streams_match_the_definition(read, monkeypatch, seed):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(ids, "MANY_IDS", 10**6 * (seed % 2))
    rng = np.random.default_rng(seed)
    names = ["".join(rng.choice(list("aé"), rng.integers(1, 20))) for _ in range(900)]
    rows = [(*map(str, rng.choice(names, 2)), int(rng.integers(-50, 50))) for _ in range(1500)]
    content = "src,dst,time\n" + "".join(f"{u},{v},{t}\n" + "\n" * (t == 0) for u, v, t in rows)
    assert contents(read(content, bipartite=seed > 1)) == literal(rows, seed > 1)


@pytest.mark.parametrize(
    "pair",
    [
        ["007", "7"],
        ["+7", "7"],
        [2**63 - 1, 2**63 - 2],
        [str(2**70), str(2**70 + 1)],
        ["NA", "US"],
        ["1.1", "1.10"],
        ["#a", "#b"],
        ["Zoë", "Zoe"],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_ids_stay_distinct(read, pair, encoding):
    content = "src,dst,time\n{0},{1},1\n{1},{0},2\n".format(*pair)
    assert read(content.encode(encoding)).ids.to_list() == pair


@pytest.mark.parametrize("longest", [7, 9, 18, 19])
def test_numbers_of_every_length(read, longest):
    rng = np.random.default_rng(longest)
    numbers = [
        int(rng.integers(10**length if length < 19 else 2**63))
        for length in rng.integers(1, longest + 1, 900)
    ]
    rows = list(zip(numbers, numbers[::-1], numbers, strict=True))
    content = "src,dst,time\n" + "".join(f"{u},{v},{t}\n" for u, v, t in rows)
    assert contents(read(content)) == literal(rows)
    # The characters next to the digits, and a leading zero, make an id text.
    odd = [("1:", "1/", 0), ("01", "1", 0), ("20", "9", 0)]
    content += "".join(f"{u},{v},{t}\n" for u, v, t in odd)
    assert contents(read(content)) == literal([(str(u), str(v), t) for u, v, t in rows + odd])


DAY = 86_400 * 10**9


@pytest.mark.parametrize(
    ("first", "second", "gap", "dated"),
    [
        ("1700000000000000001", "1700000000000000002", 1, False),
        ("1700000000.000000001", "1700000000.000000003", 2, True),
        ("1.5", "1e1", 8.5, False),
        ("1,5", "1.002,25", 1000.75, False),
        ("2024-02-28", "2024-03-01", 2 * DAY, True),
        ("2024-01-01T00:00:00.000000001Z", "2024-01-01T01:00:00.000000005+01:00", 4, True),
        ("2024-01-01 00:00:00 UTC", "2024-01-02 00:00:00 UTC", DAY, True),
        ("01/02/2024", "13/02/2024 12:00", 12.5 * DAY, True),
        ("1/2/2024 6:00 AM", "1/13/2024 6:00 PM", 11.5 * DAY, True),
        ("01.02.2024", "02.02.2024", DAY, True),
        ("Jan 31, 2024", "February 1, 2024", DAY, True),
    ],
)
def test_times_lose_nothing(read, first, second, gap, dated):
    events = read(f"a\tb\t{first}\nb\tc\t{second}\n")
    assert (events.elapsed.tolist(), events.dated) == ([0, gap], dated)


def test_dates_in_frames_and_between_spaces(read):
    moments = pd.to_datetime(["2024-01-01 10:00:00.000000001", "2024-01-02 11:30:00.000000000"])
    frame = pd.DataFrame({"a": [1, 2], "b": [2, 3], "c": moments})
    zoned = frame.assign(c=moments.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    spaced = read(f"{moments[0]} 1 2\n{moments[1]} 2 3\n")
    for events in (read_events(frame), read_events(zoned), spaced):
        assert events.dated and events.time.tolist() == [moment.value for moment in moments]
    compact = read("".join(f"1,2,{day:%Y%m%d}\n" for day in pd.date_range("2024-01-25", periods=12)))
    assert compact.elapsed[-1] == 11 * DAY


def test_day_and_month_are_settled_by_the_whole_file(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    content = "a,b,01/02/2024\n" * 6000 + "a,b,01/03/2024\n"
    with pytest.raises(StudyError, match=r"fits both .*--columns"):
        read(content)
    assert read(content, columns="1,2,3:%d/%m/%Y").elapsed[-1] == 29 * DAY
    assert read(content + "a,b,01/13/2024\n").elapsed[-2] == DAY


@pytest.mark.parametrize(
    "content",
    [
        lines(
            "{u},{v},{t},0,0.5,0.25",
            "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n",
        ),
        lines("{u} {v} 1 {t}", "% bip unweighted\n"),
    ],
)
def test_two_id_spaces_on_firm_evidence(read, content):
    assert contents(read(content)) == literal(ROWS, bipartite=True)
    assert "two id spaces" in read(content).reading
    assert contents(read(content, bipartite=False)) == literal(ROWS)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (lines("{n},{u},{v}"), "2,3,1"),
        (lines("{n},{u},{v},{t}"), [2, 3, 4]),
        (lines("{u},{v},{t},{t}"), "1, 2, 3"),
        (lines("{u},{v},{t},{t}", "src,dst,time,date\n"), ["SRC", "dst", "Time"]),
        (lines("{u},{v},{w}", "src,dst,weight\n"), "src,dst,weight"),
        (lines("{u},{v},2024-01-01,10:00:0{w},11:00:00"), "1,2,3+4"),
    ],
)
def test_unclear_columns_are_asked_for(read, content, columns):
    with pytest.raises(StudyError, match="--columns SRC,DST,TIME"):
        read(content)
    assert sorted(row[:2] for row in read(content, columns=columns).to_frame().rows()) == sorted(
        row[:2] for row in ROWS
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,soon,0", "the time 'soon'"),
        ("1,2,nan,0", "the time 'nan'"),
        ("1,2,99999999999999999999,0", "64-bit"),
        ("1,,5,0", "is empty"),
        ("1,2,16", "fewer than the 4 fields"),
        ("1,2,5,0,7", "more than the 4 fields"),
        ("NA,2,5,0", "an id is missing"),
        ("#REF!,2,5,0", "an id is missing"),
        ("1.23457E+18,2,5,0", "rounded"),
        ('1,"2,5,0', "quote"),
    ],
)
@pytest.mark.parametrize("before", [0, 9, 6000])
@pytest.mark.parametrize("header", ["", "src,dst,time,label\n"])
def test_a_bad_row_is_named_by_its_line(read, monkeypatch, row, cause, before, header):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    start = f"# made by a script\n{header}\n" + f"1,2,{T},0\n" * before
    with pytest.raises(StudyError, match=f"line {start.count(chr(10)) + 1}: .*{cause}"):
        read(f"{start}{row}\n" + lines("{u},{v},{t},0"), columns="1,2,3")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("src,dst,time\n", "no data rows"),
        ("1 2\n3 4\n", "two ids and a time"),
        ("% sym unweighted\n1 2 1\n2 3 1\n", "no times"),
        ('{"nodes": [],\n "links": []}\n', "JSON"),
        ('{"src": {"id": 1}, "dst": 2, "time": 3}\n', "'src' holds lists or objects"),
        ('{"a": 1, "b": 2, "time": 3}\n', "which two are the ids"),
        ('[{"src": 1, "dst": 2, "time": 3},\n]', "line [12]: this is not valid JSON"),
        (b"PK\3\4\x14\0\0\0", "not a zip file"),
        (b"PAR1 cut short", "cannot read"),
        (gzip.compress(PLAIN.encode())[:-9], "cannot read"),
        ("src,dst,time\n1,2,3,5\n2,3,4,5\n", "more fields than the 3 names"),
        ("a,b,never\na,c,2\nb,c,3\n", "line 1"),
        ("a,b,1\n#c,b,2\nb,a,3\n", "line 2: '#c' may be an id"),
        ('a,b,1,"x\ny"\na,b,?,z\na,b,3,z\na,b,4,z\n', "line 3"),
        ("a;b;1,200\nb;c;1,300\n", "fits both"),
        ("a;b;400\nb;c;1.200\n", "fits both"),
        ("a,b,2024-01-01\nb,c,9999-12-31\n", "line 2: .* 1678 to 2261"),
        ("a,b,1700-01-01\nb,c,2200-01-01\n", "292 years"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(StudyError, match=cause) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)


def test_bad_arguments(read, tmp_path, monkeypatch):
    for columns, cause in [
        ("1,2", "takes"),
        ("1,1,3", "twice"),
        ("0,1,2", "no column '0'"),
        ("1,2,3:%Q", "%Q"),
    ]:
        with pytest.raises(StudyError, match=cause):
            read(PLAIN, columns=columns)
    gap = pl.DataFrame({"src": [1.0, np.nan], "dst": [2, 3], "time": [1, 2]})
    (tmp_path / "export").mkdir()
    (tmp_path / "export/events.csv").touch()
    paths = [("none", "not a file"), (".", "is a folder"), ("export", "pass .*events.csv .* study diagnose")]
    for source, cause in [
        *((tmp_path / name, cause) for name, cause in paths),
        (ROWS, "a list"),
        (gap, "row 2: 'src' is empty"),
    ]:
        with pytest.raises(StudyError, match=cause):
            read_events(source)
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    with pytest.raises(StudyError, match="limit of 10 rows"):
        read(PLAIN)


def frame(rows):
    return pl.DataFrame(rows, schema=["src", "dst", "time"], orient="row")


@pytest.mark.parametrize("bipartite", [False, True])
def test_appending_equals_reading_at_once(bipartite):
    rng = np.random.default_rng(3)
    rows = [(*rng.integers(0, 40, 2).tolist(), step // 3) for step in range(90)]
    events = read_events(frame(rows[:5]), bipartite=bipartite)
    for start, stop in [(5, 6), (6, 50), (50, 90)]:
        events = append_events(events, frame(rows[start:stop]))
    assert contents(events) == literal(rows, bipartite)


def test_the_three_uci_files_agree(data):
    first, *others = (
        read_events(data / name) for name in ("ml_uci.csv", "CollegeMsg.txt.gz", "out.opsahl-ucsocial")
    )
    for other in others:
        assert contents(other)[:2] == contents(first)[:2]
        assert np.array_equal(other.elapsed, first.elapsed)


@pytest.mark.parametrize(
    ("name", "size", "first"),
    [
        ("wikipedia.csv", (157_474, 9227), (0, 8227, 0)),
        ("ml_uci.csv", (59_835, 1899), (1, 2, 0)),
        ("ml_enron.csv", (125_235, 184), (115, 170, 0)),
        ("soc-sign-bitcoinotc.csv.gz", (35_592, 5881), (6, 2, 1289241911.72836)),
        ("Contacts_Hospital.csv", (32_424, 75), (1157, 1232, 1291597340)),
        ("calls.csv", (3600, 536), (300, 301, 184)),
    ],
)
def test_real_files_need_no_options(data, name, size, first):
    events = read_events(data / name)
    assert (len(events), events.nodes) == size
    assert events.to_frame().row(0) == first
