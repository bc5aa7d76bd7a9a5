import polars as pl
import pytest

import study

ROLES = {"a": "MED", "b": "MED", "c": "NUR", "d": "NUR", "e": "NUR", "f": None}
PAIRS = ["ab", "ca", "db", "ce", "fa", "ed"]


def contacts(first, second):
    u, v = zip(*PAIRS, strict=True)
    labels = {"left": [first(node) for node in u], "right": [second(node) for node in v]}
    return pl.DataFrame({"u": u, "v": v, "start": range(6), "end": range(2, 8), "room": "x", **labels})


def test_a_pair_of_role_columns_gives_each_node_its_group(tmp_path):
    frame = contacts(ROLES.get, ROLES.get)
    frame.write_csv(tmp_path / "contacts.csv", null_value="NA")
    for source in (frame, tmp_path / "contacts.csv"):
        intervals = study.read_intervals(source)
        assert dict(intervals.groups.rows()) == {node: role for node, role in ROLES.items() if role}
        assert "2 groups in 'left' and 'right'" in intervals.reading


@pytest.mark.parametrize(
    "labels",
    [(str.upper, str.upper), (lambda _: "x", lambda _: "x"), (lambda _: "caller", lambda _: "callee")],
    ids=["names", "constant", "sides"],
)
def test_other_columns_make_no_groups(labels):
    intervals = study.read_intervals(contacts(*labels))
    assert intervals.groups is None
    assert "groups" not in intervals.reading
