"""One figure of a page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """A figure that is not drawn yet. `name` is that of its files, and `numbers` become its CSV.

    It is drawn again only when its numbers or words change, so `draw` should rest on nothing else.
    """

    name: str
    title: str
    caption: str
    numbers: pl.DataFrame
    draw: Callable[[], "Figure"]
