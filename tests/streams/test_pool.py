import numpy as np
import polars as pl

import study
from study.streams.reading.appending import append_events


def frame(rows):
    return pl.DataFrame([(*row, time) for time, row in enumerate(rows)], ["src", "dst", "time"], orient="row")


def test_the_pool_does_not_tell_which_newcomer_gets_an_answer():
    """Each of 40 agents hears from 8 newcomers and answers one, so no honest MRR exceeds H(8) / 8 = 0.34."""
    rng = np.random.default_rng(0)
    rows, askers = [], {}
    for turn in range(400):
        agent, newcomers = f"agent{turn % 40}", [f"new{turn}-{place}" for place in range(8)]
        rows += [(newcomer, agent) for newcomer in newcomers]
        askers[len(rows)] = newcomers
        rows.append((agent, newcomers[rng.integers(8)]))
    events = study.read_events(frame(rows))
    assert (
        events.pool_rule == "nodes" and f"candidates come from all {events.nodes:,} nodes" in events.reading
    )

    # The best that can be done is to put the latest askers first, in any order.
    pool = set(events.ids.gather(events.pool))
    ranks = [[name for name in names if name in pool].index(rows[at][1]) + 1 for at, names in askers.items()]
    assert abs(np.mean(1 / np.array(ranks)) - 0.34) < 0.04


def test_sides_with_no_id_in_common_keep_destinations_until_one_crosses():
    events = study.read_events(frame([("ana", "tea"), ("bo", "jam")]))
    assert events.pool_rule == "destinations" and "all 2 destinations" in events.reading
    events = append_events(events, frame([("cy", "egg")]).with_columns(time=5))
    assert (events.pool_rule, events.ids.gather(events.pool).to_list()) == (
        "destinations",
        ["tea", "jam", "egg"],
    )
    events = append_events(events, frame([("ana", "bo")]).with_columns(time=6))
    assert (events.pool_rule, len(events.pool)) == ("nodes", 6)
