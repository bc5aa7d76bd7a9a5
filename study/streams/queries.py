"""Ranking queries, a chunk at a time."""

from dataclasses import dataclass

from study.arrays import Codes, Floats, Ints


@dataclass(frozen=True)
class Queries:
    """What a predictor is asked. Nothing here tells which candidate is right.

    Attributes:
        src, elapsed: each query's source and its time on the scale of `Events.elapsed`, shape (queries,).
        visible: query j may see `events[:visible[j]]`; never decreasing.
        offsets, candidates: query j ranks `candidates[offsets[j]:offsets[j + 1]]`.
        first: where the queries are about consecutive events of the stream, the position of the first.
    """

    src: Codes
    elapsed: Floats
    visible: Ints
    offsets: Ints
    candidates: Codes
    first: int = 0

    def __len__(self) -> int:
        return len(self.src)


@dataclass(frozen=True)
class Chunk:
    """Queries for the consecutive events from `start` on, with their answers.

    `queries.candidates[positive[j]]` is the true destination of query j.
    """

    start: int
    queries: Queries
    positive: Ints
