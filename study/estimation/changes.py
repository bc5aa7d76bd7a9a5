"""`algebra`'s products for a design in which each row differs from the last in one column at most.

A record of flips is such a design. Following the changes divides each product's cost by the columns.
`changes[row]` is twice the column that changed on entering the row, plus its new state. A change in no
column counts as one in a spare column after the last.
"""

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import compiled
from study.estimation.algebra import States, inlined, write_sums

_RUN = 256
"""Running sums start afresh from the states after this many rows, so that rounding cannot pile up."""
_allocating = compiled(_nrt=True)
"""A kernel would otherwise take over its caller's ban on allocating."""


@_allocating
def follow_logits(states: States, changes: Codes, theta: Floats, logits: Floats) -> None:
    """Write X theta."""
    columns, rows = states.shape
    moves = np.zeros(2 * columns + 2)
    for column in range(columns):
        moves[2 * column], moves[2 * column + 1] = -theta[column], theta[column]
    for start in range(0, rows, _RUN):
        logit, run, out = 0.0, changes[start : start + _RUN], logits[start:]
        for column in range(columns):
            logit += theta[column] * states[column, start]
        out[0] = logit
        for row in range(1, len(run)):
            logit += moves[np.uint32(run[row])]
            out[row] = logit


@_allocating
def follow_sums(states: States, changes: Codes, values: Floats, sums: Floats) -> None:
    """Write X' values. A change adds or removes the values of all the rows that follow it."""
    columns, rows = states.shape
    moved = np.zeros(2 * columns + 2)
    for column in range(columns):
        sums[column] = 0.0
    for start in range(0, rows, _RUN):
        later, run, own = 0.0, changes[start : start + _RUN], values[start:]
        for row in range(len(run) - 1, 0, -1):
            later += own[np.uint64(row)]
            moved[np.uint32(run[np.uint64(row)])] += later
        for column in range(columns):
            sums[column] += (later + own[0]) * states[column, start] + (
                moved[2 * column + 1] - moved[2 * column]
            )
            moved[2 * column] = moved[2 * column + 1] = 0.0


@inlined
def write_row_sums(states: States, changes: Codes | None, values: Floats, sums: Floats) -> None:
    """X' values, by the changes if they are known."""
    if changes is None:
        write_sums(states, values, sums)
    else:
        follow_sums(states, changes, values, sums)


@_allocating(fastmath={"contract"})
def follow_gram(states: States, changes: Codes, weights: Floats, matrix: Floats) -> None:
    """Write X' diag(weights) X.

    A change of d in column j adds `d (e x' + x e')` and a diagonal entry to x x' of every row that follows,
    where e is the jth unit vector and x the state before. The diagonal is X' weights, as states are 0 or 1.
    """
    columns, rows = states.shape
    # Whole vectors of columns, the spare one included, leave the inner loop no remainder.
    width = (columns + 4) // 4 * 4
    half, state, later = np.zeros((columns + 1, width)), np.zeros(width), np.zeros(_RUN + 1)
    for start in range(0, rows, _RUN):
        run = changes[start : start + _RUN]
        later[len(run)] = 0.0
        for row in range(len(run) - 1, -1, -1):
            later[row] = later[row + 1] + weights[start + row]
        # The run's first state is built up from nothing, column by column.
        for column in range(columns):
            state[column] = 0.0
        for row in range(1 - columns, len(run)):
            change = run[row] if row > 0 else states[-row, start] - 2 * row
            moved, on = np.uint64(change >> 1), change & 1
            weight = later[row if row > 0 else 0] * (on - state[moved])
            if weight != 0:
                for other in range(np.uint64(width)):
                    half[moved, other] += weight * state[other]
            state[moved] = on
    diagonal = np.zeros(columns)
    follow_sums(states, changes, weights, diagonal)
    for a in range(columns):
        for b in range(columns):
            matrix[a, b] = diagonal[a] if a == b else half[a, b] + half[b, a]
