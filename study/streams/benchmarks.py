"""Named benchmarks, and the one door for any stream."""

from pathlib import Path
from typing import Any

from study.streams.columns import ColumnSpec
from study.streams.events import Events
from study.streams.reading import read_events


def load_stream(
    data: Any,
    *,
    columns: ColumnSpec | None = None,
    bipartite: bool | None = None,
    root: str | Path | None = None,
) -> Events:
    """Events from a path or a data frame."""
    return read_events(data, columns=columns, bipartite=bipartite)
