"""Tables with a row for each query and candidate, written piece by piece: an export's, and kept scores."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.progress import Progress
from study.scoring.diagnosis.measuring import OnScores
from study.scoring.diagnosis.task import StreamTask
from study.scoring.event_table import PARTS, asked_about, event_table, part_sizes
from study.scoring.stored import answers_another, company
from study.streams.negatives import Sampler
from study.streams.queries import Chunk
from study.streams.reading.table import MAX_ROWS
from study.streams.simultaneous import distinct


def candidate_count(task: StreamTask) -> int:
    """The most rows that the lists can have. Past MAX_ROWS they could not be read back."""
    return sum(task.sampler.size(part) * task.sampler.width(part) for part in PARTS[1:])


def write_candidates(task: StreamTask, folder: Path, format: str, progress: Progress) -> dict[str, int]:
    """Write `events`, `nodes` and `candidates`, laid out as `study generate` does. Gives each part's size."""
    events, numbers = task.events, task.numbers
    spare = company(events, np.asarray(task.ranked)) * (task.negatives != "unfiltered")
    widths = np.repeat(
        *np.transpose([(task.sampler.width(own), task.sampler.size(own)) for own in PARTS[1:]])
    )
    lengths = np.minimum(widths + spare, np.where(spare, len(events.pool), widths))
    if (count := int(lengths.sum())) > MAX_ROWS:
        raise StudyError(
            f"{count:,} candidates are past the limit of {MAX_ROWS:,}: ask for fewer, as with --negatives "
            "uniform:100, or plug the model in with --predictor"
        )
    gaps = [keys for part in PARTS[1:] for keys in _fillers(task, part)] if spare.any() else []
    fillers, rng = np.concatenate([np.empty(0, np.int64), *gaps]), np.random.default_rng([task.seed, 1])
    stream = event_table(events, task.sampler.split, numbers, _times(task))
    nodes = pl.DataFrame({"node": numbers, "id": events.ids})
    nodes = nodes.with_columns(destination=np.isin(np.arange(events.nodes), events.pool)).sort("node")
    if events.extra is not None:
        stream = stream.hstack(events.extra.rename(lambda name: f"extra_{name}"))
    for name, table in (("events", stream), ("nodes", nodes)):
        with _appending(folder / f"{name}.{format}") as append:
            append(table)
    with _appending(folder / f"candidates.{format}") as append:
        for part in PARTS[1:]:
            for chunk in task.sampler.chunks(part, task.schedule):
                progress("writing candidates", chunk.start - task.ranked.start, len(task.ranked))
                query, candidate = chunk.queries.positions(), chunk.queries.candidates
                start, stop = fillers.searchsorted([query[0] << 32, query[-1] + 1 << 32])
                # In the order of their numbers, which says nothing of the answer.
                keys = distinct(np.append(query << 32 | numbers[candidate], fillers[start:stop]))
                own = np.arange(query[0], query[-1] + 1) - task.ranked.start
                tied = own[spare[own] > 0]
                keys = _padded(keys, task.ranked.start + tied, lengths[tied], numbers[events.pool], rng)
                query = keys >> 32
                visible = chunk.queries.visible[query - chunk.start]
                append(asked_about(stream, query).with_columns(candidate=keys & 0xFFFFFFFF, visible=visible))
    return part_sizes(events, task.sampler.split)


def _padded(keys: Ints, queries: Ints, lengths: Ints, pool: Ints, rng: np.random.Generator) -> Ints:
    """Random nodes bring these queries' lists to fixed lengths, since a length would tell the gaps."""
    pieces, listed = [keys], np.zeros(pool.max() + 1, np.bool_)
    starts, stops = keys.searchsorted([queries << 32, queries + 1 << 32]).tolist()
    for query, length, start, stop in zip(queries.tolist(), lengths.tolist(), starts, stops, strict=True):
        if (lacking := length - (stop - start)) > 0:
            drawn, own = rng.choice(pool, length, replace=False), keys[start:stop] & 0xFFFFFFFF
            listed[own] = True
            pieces.append(query << 32 | drawn[~listed[drawn]][:lacking])
            listed[own] = False
    return np.sort(np.concatenate(pieces)) if len(pieces) > 1 else keys


def _fillers(task: StreamTask, part: str) -> Iterator[Ints]:
    """Rising keys, `query << 32 | number`, of the rows that close the lists' gaps. Their scores are not used.

    A list lacks the answers to its source's other queries at that time, and so tells them. It gets those
    that it would have drawn if no times were tied. Adding all would tell them too, where lists are short.
    """
    events, sampler = task.events, task.sampler
    # A benchmark's own lists were drawn much like historical ones.
    rule = f"historical:{max(sampler.width(part) - 1, 1)}" if task.negatives == "official" else task.negatives
    untied = Sampler(replace(events, time=np.arange(len(events))), sampler.split, rule, task.seed)
    for chunk in untied.chunks(part, "event"):
        query, candidate = chunk.queries.positions(), chunk.queries.candidates
        left_out = answers_another(events, query, candidate)
        yield np.sort(query[left_out] << 32 | task.numbers[candidate[left_out]])


def _times(task: StreamTask) -> np.ndarray:
    """As the data gave them, and for dates in seconds since 1970."""
    time = task.events.time
    if not task.events.dated:
        return time
    return time / 10**9 if (time % 10**9).any() else time // 10**9


@contextmanager
def keeping_scores(files: Mapping[str, Path], numbers: Ints) -> Iterator[OnScores]:
    """Write the scores of the models named in `files`, in the form in which a user hands scores in."""
    with ExitStack() as stack:
        appends = {name: stack.enter_context(_appending(path)) for name, path in files.items()}

        def keep(chunk: Chunk, scores: Mapping[str, Floats]) -> None:
            query, candidate = chunk.queries.positions(), chunk.queries.candidates
            for name, append in appends.items():
                finite = scores[name].clip(min=np.finfo(np.float64).min)
                append(pl.DataFrame({"query": query + 1, "candidate": numbers[candidate], "score": finite}))

        yield keep


@contextmanager
def _appending(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None

        def append(rows: pl.DataFrame) -> None:
            nonlocal writer
            if path.suffix == ".csv":
                rows.write_csv(file, include_header=file.tell() == 0)
                return
            table = rows.to_arrow()
            writer = writer or stack.enter_context(ParquetWriter(file, table.schema, compression="zstd"))
            writer.write_table(table)

        yield append
