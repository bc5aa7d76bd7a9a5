"""What goes on around each edge over time: the covariates of the pooled effects, as spells."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled
from study.influence.record import Record
from study.influence.risk import RiskSets

_SHARED = 3
"""An edge's company is the number of its ends that are in another contact, or this for a shared partner."""


@dataclass(frozen=True)
class Spans:
    """How long an end is active after another contact (two spans), and an edge's own change is recent."""

    activity: Floats
    memory: Floats

    def effects(self) -> list[tuple[str, float | None]]:
        """Each effect's name and span, in the order of the columns of `covariates`."""
        names: list[tuple[str, float | None]] = [
            (name, None) for name in ("shared_partner", "busy_end", "both_ends_busy")
        ]
        for number, span in enumerate(self.activity.tolist(), 1):
            names += [(f"active_end_{number}", span), (f"both_ends_active_{number}", span)]
        return names + [(f"memory_{number}", span) for number, span in enumerate(self.memory.tolist(), 1)]

    def covariates(self) -> Floats:
        """A row of zeros and ones for each pattern that `_walk` numbers."""
        spans = len(self.memory)
        rows = [
            [company == _SHARED, company >= 1, company >= 2, short >= 1, short == 2, long >= 1, long == 2]
            + [recent >= spans - span for span in range(spans)]
            for recent, company, short, long in product(range(spans + 1), range(4), range(3), range(3))
        ]
        return np.array(rows, dtype=np.float64)


def node_codes(record: Record) -> tuple[Ints, pl.Series]:
    """Each edge's ends as positions in the nodes' ids, with shape (2, edges), and those ids."""
    ends = pl.concat([record.edges["u"], record.edges["v"]])
    return (ends.rank("dense").to_numpy().astype(np.int64) - 1).reshape(2, -1), ends.unique().sort()


def steps_by_edge(record: Record) -> Ints:
    """The work of following each edge: the changes at its two ends."""
    ends, _ = node_codes(record)
    lengths = np.tile([len(own) for own in record.times], 2)
    return np.bincount(ends.ravel(), lengths).astype(np.int64)[ends].sum(axis=0)


def surround(record: Record, edges: Ints, kind: int, spans: Spans) -> tuple[RiskSets, Ints, Ints]:
    """The spells in which `edges` could start, or could end, and each cell's edge and pattern."""
    changes, instants = record.changes, record.instants[kind]
    ends, ids = node_codes(record)
    delays = np.concatenate([[0], np.concatenate([spans.activity, spans.memory]) + record.rounding])
    marks = np.column_stack([instants.searchsorted(changes.time + delay, "right") for delay in delays])
    nodes, partners = ends.T[changes.edge].ravel(), ends.T[changes.edge, ::-1].ravel()
    order = np.argsort(nodes, kind="stable")
    entries = np.column_stack([partners[order], 1 - 2 * changes.kind[order // 2], marks[order // 2]])
    offsets = nodes[order].searchsorted(np.arange(len(ids) + 1))
    is_event = (changes.counted & (changes.kind == kind))[order // 2]

    patterns = len(spans.covariates())
    # Pages that are never written cost nothing.
    room = np.minimum(len(delays) * steps_by_edge(record)[edges] + 1, len(instants)).sum()
    spells, changed = np.empty((3, room), np.int32), np.zeros(room, np.bool_)
    keys = np.empty(min(room, patterns * len(edges)), np.int64)
    scratch = np.zeros(len(ids), np.int64), np.empty(patterns, np.int64), np.empty(len(delays) + 1, np.int64)
    walked = np.ascontiguousarray(ends.T[edges]), offsets, entries.astype(np.int32), is_event
    count, cells = _walk(*walked, kind, len(instants), *scratch, spells, changed, keys)
    risk = RiskSets(
        spells[0, :count], spells[1, :count], spells[2, :count], changed[:count], cells, len(instants)
    )
    return risk, keys[:cells] // patterns, keys[:cells] % patterns


@compiled
def _walk(
    ends: Ints,
    offsets: Ints,
    entries: Codes,
    is_event: Bools,
    kind: int,
    instants: int,
    contacts: Ints,
    cell_of: Ints,
    lapses: Ints,
    spells: Codes,
    changed: Bools,
    keys: Ints,
) -> tuple[int, int]:
    """Merge the changes at each edge's two ends, and write its spells. Returns how many, and how many cells.

    A row of `entries` is a change at one node: the partner, +1 or -1, the first instant that sees it, and the
    first instants past each span. `lapses` holds those of the last change at u, at v, and of the edge itself.
    `contacts` counts each third node's current contacts with the two ends.
    """
    count = cells = 0
    for edge in range(len(ends)):
        u, v = ends[edge, 0], ends[edge, 1]
        next_u, next_v, first_spell = offsets[u], offsets[v], count
        now = on = busy_u = busy_v = shared = 0
        cell_of[:] = -1
        lapses[:] = 0
        while True:
            more_u, more_v = next_u < offsets[u + 1], next_v < offsets[v + 1]
            at_u = more_u and (not more_v or entries[next_u, 2] <= entries[next_v, 2])
            row = next_u if at_u else next_v
            until = entries[row, 2] if more_u or more_v else instants
            while on == kind and now < until:
                stop, recent = until, 0
                for place in range(len(lapses)):
                    if lapses[place] > now:
                        stop = min(stop, lapses[place])
                        recent += place >= 4
                company = _SHARED if shared else (busy_u > 0) + (busy_v > 0)
                short = (busy_u > 0 or lapses[0] > now) + (busy_v > 0 or lapses[2] > now)
                long = (busy_u > 0 or lapses[1] > now) + (busy_v > 0 or lapses[3] > now)
                pattern = ((recent * 4 + company) * 3 + short) * 3 + long
                if cell_of[pattern] < 0:
                    cell_of[pattern], keys[cells] = cells, edge * len(cell_of) + pattern
                    cells += 1
                cell, last = cell_of[pattern], count - 1
                if count == first_spell or changed[last] or spells[0, last] != cell or spells[2, last] != now:
                    spells[0, count], spells[1, count] = cell, now
                    count += 1
                spells[2, count - 1] = now = stop
            now = until
            if not (more_u or more_v):
                break
            next_u, next_v = next_u + at_u, next_v + (not at_u)
            partner, step = entries[row, 0], entries[row, 1]
            if partner == v:
                on += step
                if is_event[row]:
                    changed[count - 1] = True
                for place in range(4, len(lapses)):
                    lapses[place] = entries[row, place + 1]
            elif partner != u:
                shared -= contacts[partner] == 2
                contacts[partner] += step
                shared += contacts[partner] == 2
                if at_u:
                    busy_u, lapses[0], lapses[1] = busy_u + step, entries[row, 3], entries[row, 4]
                else:
                    busy_v, lapses[2], lapses[3] = busy_v + step, entries[row, 3], entries[row, 4]
    return count, cells
