"""What a figure's function returns."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """A figure that is not drawn yet. `numbers` become its CSV; it is redrawn only when they change."""

    title: str
    caption: str
    numbers: pl.DataFrame
    draw: Callable[[], Figure]
