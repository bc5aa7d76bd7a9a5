"""The role or class of each node, where a file gives it in a pair of columns beside the ids."""

from itertools import pairwise

import numpy as np
import polars as pl

from study.streams.reading.ids import MISSING
from study.streams.reading.rows import IdsAndTimes
from study.streams.reading.table import InputTable


def group_candidates(table: InputTable, used: list[int]) -> list[int]:
    """The unused columns that may hold groups, which takes two of them."""
    spare = [place for place, cells in enumerate(table.sample) if place not in used and len(cells)]
    return spare if len(spare) >= 2 else []


def find_groups(rows: IdsAndTimes, places: list[int]) -> tuple[pl.DataFrame | None, list[int]]:
    """Each `node` with its `group`, and the two columns that say so. `rows.extra` holds the `places`.

    Groups come from the first two neighbouring candidates that give every node one label on whichever side
    it stands. A label for everybody, or labels that few nodes share, such as names, make no groups.
    """
    if rows.extra is None:
        return None, []
    for (place, first), (next_place, second) in pairwise(zip(places, rows.extra, strict=True)):
        labels = pl.concat([first.cast(pl.String), second.cast(pl.String)]).str.strip_chars()
        pairs = pl.DataFrame({"key": np.concatenate([rows.first, rows.second]), "group": labels}).unique()
        known = pairs.filter(pl.col("group") != "", ~pl.col("group").str.contains(MISSING))
        count = known["group"].n_unique()
        if known["key"].is_unique().all() and 2 <= count <= len(known) / 2:
            groups = pl.DataFrame({"node": rows.ids.gather(known["key"]), "group": known["group"]})
            return groups.sort("node"), [place, next_place]
    return None, []
