"""A stream with all that fixes its queries, and how a folder holds one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Ints
from study.errors import StudyError
from study.files import parquet_bytes
from study.scoring.event_table import node_numbers
from study.scoring.protocols import choose_protocol
from study.streams.events import Candidates, Events, Split, are_codes, restored_events, stored_tables
from study.streams.negatives import Sampler
from study.streams.splits import split_events

_DESCRIBED = ("bipartite", "dated", "reading", "pool_rule")


@dataclass(frozen=True)
class StreamTask:
    """The same task always gives the same split, candidates and visible history."""

    events: Events
    schedule: str
    negatives: str
    seed: int

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.events, split_events(self.events), self.negatives, self.seed)

    @property
    def name(self) -> str:
        """The file or benchmark, with which the line on how it was read begins."""
        return self.events.reading.partition(" (")[0] or "a stream"

    @property
    def ranked(self) -> range:
        """The positions of the validation and test events."""
        return range(self.sampler.split.validation, len(self.events))

    @property
    def width(self) -> int:
        return max(self.sampler.width(part) for part in ("validation", "test"))

    @cached_property
    def numbers(self) -> Ints:
        return node_numbers(self.events)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the stream into a new folder. Gives what `load` needs besides, as JSON values."""
        events = self.events
        tables = stored_tables(events)
        if events.extra is not None and events.extra.width:
            tables["extra"] = events.extra
        shipped = (events.official_negatives or {}) if self.negatives == "official" else {}
        for part, (offsets, codes) in shipped.items():
            tables[f"{part}-offsets"] = pl.DataFrame({"offset": offsets - offsets[0]})
            tables[f"{part}-negatives"] = pl.DataFrame({"code": codes[offsets[0] : offsets[-1]]})
        folder.mkdir()
        for name, table in tables.items():
            (folder / f"{name}.parquet").write_bytes(parquet_bytes(table))
        protocol = {"schedule": self.schedule, "negatives": self.negatives, "seed": self.seed}
        return protocol | {"split": self.sampler.split} | {key: getattr(events, key) for key in _DESCRIBED}

    @classmethod
    def load(cls, folder: Path, record: dict[str, Any]) -> "StreamTask":
        def read(name: str) -> pl.DataFrame:
            return pl.read_parquet(folder / f"{name}.parquet", glob=False)

        def arrays(name: str) -> list[Any]:
            return [column.to_numpy(writable=True) for column in read(name)]

        try:
            shipped = {
                part: Candidates(*arrays(f"{part}-offsets"), *arrays(f"{part}-negatives"))
                for part in ("validation", "test")
                if (folder / f"{part}-offsets.parquet").exists()
            }
            events = restored_events(
                read("events"),
                read("nodes"),
                **{key: record[key] for key in _DESCRIBED},
                official_split=Split(*record["split"]),
                official_negatives=shipped or None,
                extra=read("extra") if (folder / "extra.parquet").exists() else None,
            )
            _check_ranges(events)
            choose_protocol(None, record["schedule"], record["negatives"])
            return cls(events, record["schedule"], record["negatives"], int(record["seed"]))
        except (OSError, KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise StudyError(f"{folder} is damaged: export or diagnose the data again") from error


def _check_ranges(events: Events) -> None:
    """Kernels check no bounds, so nothing out of range may reach them."""
    validation, test = split_events(events)
    sizes = {"validation": test - validation, "test": len(events) - test}
    sound = 0 < validation < test < len(events)
    for part, (offsets, codes) in (events.official_negatives or {}).items():
        sound &= len(offsets) == sizes[part] + 1 and offsets[0] == 0 and offsets[-1] == len(codes)
        sound &= bool((np.diff(offsets) >= 0).all()) and are_codes(codes, events.nodes)
    if not sound:
        raise ValueError("the split or the negatives are out of range")
