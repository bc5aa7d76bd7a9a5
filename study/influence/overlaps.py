"""For every ordered pair of edges, the child's score and information while the parent is on.

One sweep through time keeps each child's running total as a straight line in the clocks. A parent's interval
is then the difference of those lines at its two ends, for all children at once.
"""

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled
from study.influence.links import LinkFit
from study.influence.record import BLOCKS, block_ends
from study.influence.risk import running


def overlaps(fit: LinkFit) -> tuple[Floats, Floats]:
    """The score and the information for z, summed up to the end of each block of time.

    Both have shape (blocks, edges + 1, edges), by parent and child. The last parent is always on.
    """
    design, risk, record = fit.design, fit.design.risk, fit.design.record
    changes, edges = record.changes, len(design.links)
    ends = np.append(block_ends(changes.time[changes.counted], BLOCKS)[:-1], record.end)
    times = np.append(changes.time.clip(0, record.end), ends)
    order = np.argsort(times, kind="stable")
    parents = np.append(changes.edge, np.full(len(ends), -1))[order]
    begun = design.begin[design.by_time].searchsorted(times[order], "right")
    kind, child = design.kind[risk.cell], design.child[risk.cell]

    # Each clock's reading where the spells begin and end, and for either kind at the sweep's stops.
    if fit.steady:
        readings = [(design.begin, design.end, np.tile(times[order], (2, 1)))]
    else:
        passed = np.array([instants.searchsorted(times[order], "right") for instants in record.instants])
        passed[1] += len(record.instants[0])
        readings = [
            (clock[risk.first], clock[risk.stop], clock[passed]) for clock in map(running, fit.clocks)
        ]

    def summed(jumps: Floats, *slopes_by_clock: Floats) -> Floats:
        """Of each cell's jump at its changes, and of its slope along each clock."""
        used = [
            (slope[risk.cell], *reading) for slope, reading in zip(slopes_by_clock, readings, strict=False)
        ]
        gains = risk.changed * jumps[risk.cell] + sum(slope * (end - begin) for slope, begin, end, _ in used)
        bases = running(gains)[:-1] - sum(slope * begin for slope, begin, _, _ in used)
        # A child's total starts where the last child's ended, which the pseudo-parent must not count.
        bases -= running(gains)[child.searchsorted(np.arange(edges))][child]
        slopes, clocks = np.array([term[0] for term in used]), np.array([term[3] for term in used])
        sums, lines = np.zeros((len(ends), edges + 1, edges)), np.zeros((2 * len(used) + 2, edges))
        spells = design.by_time, child, kind, bases, slopes
        _sweep(*spells, parents, begun, clocks, lines, np.zeros(edges + 1, np.int64), sums)
        return sums

    once, twice = fit.rates * fit.slopes, fit.rates * fit.slopes**2
    return summed(fit.slopes, -once), summed(np.zeros(risk.cells), twice, -fit.rates * twice)


@compiled
def _sweep(
    by_time: Ints,
    child: Ints,
    kind: Ints,
    bases: Floats,
    slopes: Floats,
    parents: Ints,
    begun: Ints,
    clocks: Floats,
    lines: Floats,
    on: Ints,
    sums: Floats,
) -> None:
    """At each stop `begun` spells have begun, and a parent changes or, if it is -1, a block ends."""
    edges, spell, block = lines.shape[1], 0, 0
    base, total, closed = lines[-2], lines[-1], sums[-1]
    on[edges] = 1
    for stop in range(len(parents)):
        while spell < begun[stop]:
            at = by_time[spell]
            base[child[at]] = bases[at]
            for clock in range(len(slopes)):
                lines[2 * clock + kind[at], child[at]] = slopes[clock, at]
                lines[2 * clock + 1 - kind[at], child[at]] = 0.0
            spell += 1
        for edge in range(edges):
            total[edge] = base[edge]
        for clock in range(len(slopes)):
            starts, ends = lines[2 * clock], lines[2 * clock + 1]
            start_reading, end_reading = clocks[clock, 0, stop], clocks[clock, 1, stop]
            for edge in range(edges):
                total[edge] += starts[edge] * start_reading + ends[edge] * end_reading
        parent = parents[stop]
        if parent >= 0:
            sign, row = 2.0 * on[parent] - 1, closed[parent]
            on[parent] ^= 1
            for edge in range(edges):
                row[edge] += sign * total[edge]
        else:
            for other in range(edges + 1):
                for edge in range(edges):
                    sums[block, other, edge] = closed[other, edge] + on[other] * total[edge]
            block += 1
