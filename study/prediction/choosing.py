"""The validation queries on which a built-in predictor chooses among its own variants."""

from collections.abc import Iterator

import numpy as np

from study.prediction.protocol import Training
from study.streams.queries import Chunk, Queries

MAX_VALIDATION_QUERIES = 30_000
"""All variants are ranked on the same queries, so these tell apart any two that differ enough to matter."""


def validation_sample(training: Training, limit: int, stage: str) -> Iterator[Chunk]:
    """At most about `limit` validation queries, evenly spread. A chunk's events may have gaps."""
    start, length, taken = training.validation_start, len(training.events) - training.validation_start, 0
    for chunk in training.validation():
        queries, done = chunk.queries, chunk.start + len(chunk.queries) - start
        count = min(len(queries), done * limit // length - taken)
        taken += count
        if count == len(queries):
            yield chunk
        elif count > 0:
            kept = np.arange(count) * len(queries) // count
            lengths = np.diff(queries.offsets)[kept]
            offsets = np.append(0, np.cumsum(lengths))
            shift = queries.offsets[kept] - offsets[:-1]
            candidates = queries.candidates[np.repeat(shift, lengths) + np.arange(offsets[-1])]
            sample = Queries(
                queries.src[kept],
                queries.elapsed[kept],
                queries.visible[kept],
                offsets,
                candidates,
                chunk.start,
            )
            yield Chunk(sample, chunk.positive[kept] - shift)
        training.progress(stage, done, length)
