import numpy as np
import pytest

from study import Events, StudyError, read_events
from study.streams.splits import split_events


def stream(time):
    return Events.from_codes(np.zeros(len(time)), np.ones(len(time)), np.asarray(time), 2)


def falls_short(size):
    """Whether a quantile's position is a whole number less a rounding error, as 0.7 * 330 is."""
    return any(share * (size - 1) % 1 > 1 - 1e-9 for share in (1 - 0.15 - 0.15, 1 - 0.15))


@pytest.mark.parametrize("borderline", [False, True])
def test_split_is_tgbs_on_tied_streams(borderline):
    dataset = pytest.importorskip("tgb.linkproppred.dataset").LinkPropPredDataset
    rng = np.random.default_rng(0)
    compared = 0
    sizes = [size for size in range(10, 1500) if falls_short(size) == borderline]
    sizes = sizes if borderline else sizes[::7]
    for size in sizes:
        time = np.sort(rng.integers(0, rng.choice([4, 7, size // 2, 100 * size]), size)) + rng.choice(
            [0, 10**9]
        )
        masks = dataset.generate_splits(None, {"timestamps": time, "sources": time, "destinations": time})
        train, validation, test = (time[mask] for mask in masks)
        if len(test) and len(set(train)) > 1 and len(set(validation)) > 1:
            assert split_events(stream(time)) == (len(train), size - len(test)), size
            compared += 1
        elif len(set(time)) >= 5:
            parts = [set(part) for part in np.split(time, split_events(stream(time)))]
            assert (
                sum(map(len, parts)) == len(set(time))
                and min(len(parts[0]), len(parts[1]), 2 * len(parts[2])) >= 2
            )
        else:
            with pytest.raises(StudyError, match="too few different times"):
                split_events(stream(time))
    assert compared > len(sizes) / 3


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("wikipedia.csv", [110_232, 23_621, 23_621]),
        ("ml_enron.csv", [87_664, 18_786, 18_785]),
        ("ml_uci.csv", [41_884, 8_975, 8_976]),
    ],
)
def test_published_sizes(data, name, sizes):
    events = read_events(data / name)
    assert np.diff([0, *split_events(events), len(events)]).tolist() == sizes


def test_too_few_events():
    with pytest.raises(StudyError, match="too few events"):
        split_events(stream(range(9)))
