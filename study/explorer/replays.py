"""The picture of a history that was generated again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from study.mechanisms.causal.realisation import describe_history
from study.mechanisms.causal.simulation import History
from study.report.causal.figures.example import history_plot
from study.report.marks import cloud
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import BLUE, GREY, INK, VERMILION, Look, canvas
from study.report.text import counted, setting
from study.results.tables import Results
from study.streams.events import Events
from study.sweep.replaying import replay

_EVENT_LOOKS = {
    "new pair": Look(GREY, "o", ""),
    "repeat": Look(BLUE, "s", ""),
    "reply": Look(VERMILION, "^", ""),
}
_END_LOOKS = {"sources": Look(INK, "", "-"), "destinations": Look(INK, "", "--")}


@dataclass(frozen=True)
class Replay:
    """`plot` shows the start of the history, for one of `lengths`, which count `unit`."""

    unit: str
    lengths: list[int]
    plot: Callable[[int], Plot]


def replay_row(results: Results, row: dict[str, Any]) -> Replay:
    keys = {key: row[key] for key in results.history_keys}
    history = replay(results.folder, keys)
    if isinstance(history, History):
        return Replay(
            "triggers per edge", [10, 30, 100, 300], lambda count: _graph_plot(keys, history, count)
        )
    return Replay("events", [100, 300, 1000, 3000], lambda count: stream_plot(keys, history, count))


def _graph_plot(keys: dict[str, Any], history: History, triggers: int) -> Plot:
    parts = describe_history(history, triggers / history.model.rate.mean())
    return history_plot(keys | {"nodes": history.model.nodes}, parts["timeline"], parts["mechanism"])


def stream_plot(keys: dict[str, Any], events: Events, count: int) -> Plot:
    """The first `count` events, beside how the whole stream's events are spread over its nodes."""
    start = _first_events(events.head(count))
    spread = pl.concat(
        pl.DataFrame({"events": pl.Series(nodes).unique_counts()})
        .group_by("events")
        .len("nodes")
        .sort("events", descending=True)
        .select(pl.lit(end).alias("end"), "events", pl.col("nodes").cum_sum())
        for end, nodes in zip(_END_LOOKS, (events.src, events.dst), strict=True)
    )

    def draw() -> Figure:
        figure, (left, right) = canvas(2, legend=_EVENT_LOOKS | _END_LOOKS, height=2.1)
        x = Scale.of("Time since the first event", start["elapsed"])
        y = Scale.of("Destination, in order of first use", start["destination_order"])
        title = f"The first {counted(len(start), 'event')}"
        cloud(left, start, ("elapsed", x), ("destination_order", y), "kind", _EVENT_LOOKS, title, alpha=0.9)
        x = Scale.of("Events", spread["events"], log=True)
        y = Scale.of("Nodes with at least that many", spread["nodes"], log=True)
        frame(right, x, y, f"All {counted(len(events), 'event')}")
        for end, look in _END_LOOKS.items():
            part = spread.filter(end=end)
            places = x.place(part["events"]), y.place(part["nodes"])
            right.step(
                *places, where="post", color=look.colour, linestyle=look.line, marker=".", markersize=2
            )
        return figure

    caption = (
        f"One stream ({setting(keys, keys)}). A repeat has the source and destination of an earlier event. "
        "A reply is the first to reverse an earlier event."
    )
    return Plot("stream", "A generated stream", caption, pl.concat([start, spread], how="diagonal"), draw)


def _first_events(events: Events) -> pl.DataFrame:
    seen: set[tuple[int, int]] = set()
    order: dict[int, int] = {}
    kinds, places = [], []
    for src, dst in zip(events.src.tolist(), events.dst.tolist(), strict=True):
        if (src, dst) in seen:
            kinds.append("repeat")
        else:
            kinds.append("reply" if (dst, src) in seen else "new pair")
        seen.add((src, dst))
        places.append(order.setdefault(dst, len(order) + 1))
    added = pl.DataFrame({"elapsed": events.elapsed, "destination_order": places, "kind": kinds})
    return events.to_frame().hstack(added)
