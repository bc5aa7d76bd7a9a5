"""Linear algebra on binary designs, stored as bytes with shape (columns, rows).

A design of bytes stays in cache where one of floats does not, and these loops run on one thread in a
fixed order, so no result depends on how many cores there are.
"""

import math

import numpy as np
from numpy.typing import NDArray

from study.arrays import Floats
from study.compiled import vectorised

States = NDArray[np.uint8]

LOST_PIVOT = 1e-13
"""A Cholesky pivot below this share of its diagonal entry is rounding error."""
SAFE_PIVOT = 1e-8
"""One above this share is not, however the errors have piled up."""


@vectorised
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@vectorised
def combine(states: States, theta: Floats) -> Floats:
    """X theta: each row's log-odds."""
    columns, rows = states.shape
    logits = np.zeros(rows)
    for first in range(0, columns - 3, 4):
        x0, x1, x2, x3 = states[first], states[first + 1], states[first + 2], states[first + 3]
        t0, t1, t2, t3 = theta[first], theta[first + 1], theta[first + 2], theta[first + 3]
        for row in range(rows):
            logits[row] += t0 * x0[row] + t1 * x1[row] + t2 * x2[row] + t3 * x3[row]
    for column in range(columns - columns % 4, columns):
        x0, t0 = states[column], theta[column]
        for row in range(rows):
            logits[row] += t0 * x0[row]
    return logits


@vectorised
def project(states: States, values: Floats) -> Floats:
    """X' values: for each column, the sum over the rows in which it is on."""
    sums = np.empty(len(states))
    for column in range(len(states)):
        on, total = states[column], 0.0
        for row in range(len(values)):
            total += values[row] * on[row]
        sums[column] = total
    return sums


@vectorised
def gram(states: States, weights: Floats) -> Floats:
    """X' diag(weights) X, in tiles of 4 by 4 so that each load feeds four sums."""
    columns, rows = states.shape
    last = columns - 1
    tiles = np.empty((columns + 3, columns + 3))
    weighted = np.empty((4, rows))
    a0, a1, a2, a3 = weighted[0], weighted[1], weighted[2], weighted[3]
    for a in range(0, columns, 4):
        for offset in range(4):
            on, target = states[min(a + offset, last)], weighted[offset]
            for row in range(rows):
                target[row] = weights[row] * on[row]
        for b in range(0, a + 1, 4):
            b0, b1 = states[b], states[min(b + 1, last)]
            b2, b3 = states[min(b + 2, last)], states[min(b + 3, last)]
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
            for row in range(rows):
                x0, x1, x2, x3 = b0[row], b1[row], b2[row], b3[row]
                s, t, u, v = a0[row], a1[row], a2[row], a3[row]
                s0, s1, s2, s3 = s0 + s * x0, s1 + s * x1, s2 + s * x2, s3 + s * x3
                t0, t1, t2, t3 = t0 + t * x0, t1 + t * x1, t2 + t * x2, t3 + t * x3
                u0, u1, u2, u3 = u0 + u * x0, u1 + u * x1, u2 + u * x2, u3 + u * x3
                v0, v1, v2, v3 = v0 + v * x0, v1 + v * x1, v2 + v * x2, v3 + v * x3
            for place, total in enumerate((s0, s1, s2, s3, t0, t1, t2, t3, u0, u1, u2, u3, v0, v1, v2, v3)):
                tiles[a + (place >> 2), b + (place & 3)] = total
    matrix = np.empty((columns, columns))
    for a in range(columns):
        for b in range(a + 1):
            matrix[a, b] = matrix[b, a] = tiles[a, b]
    return matrix


@vectorised
def whiten(matrix: Floats, floor: float) -> tuple[Floats, float]:
    """The inverse W of a symmetric matrix's Cholesky factor, and its smallest pivot over the diagonal.

    W'W is the matrix's inverse. A column whose relative pivot is not above `floor` depends on earlier
    ones: it is passed over, its row of W is zero, and the smallest pivot is given as zero.
    """
    size = len(matrix)
    factor, inverse = np.zeros((size, size)), np.zeros((size, size))
    smallest = 1.0
    for a in range(size):
        row, target = factor[a], inverse[a]
        pivot = matrix[a, a]
        for b in range(a):
            earlier, total = factor[b], matrix[a, b]
            for c in range(b):
                total -= row[c] * earlier[c]
            row[b] = total * inverse[b, b]
            pivot -= row[b] * row[b]
        if not pivot > floor * abs(matrix[a, a]) + 1e-290:
            smallest = 0.0
            continue
        smallest = min(smallest, pivot / matrix[a, a])
        target[a] = 1 / math.sqrt(pivot)
        for b in range(a):
            earlier, scale = inverse[b], row[b] * target[a]
            for c in range(b + 1):
                target[c] -= scale * earlier[c]
    return inverse, smallest


@vectorised
def invert(matrix: Floats) -> tuple[Floats, float]:
    """A symmetric matrix's inverse and its smallest relative pivot, which is zero if there is no inverse."""
    root, pivot = whiten(matrix, LOST_PIVOT)
    inverse = np.zeros(matrix.shape)
    for a in range(len(matrix)):
        target = inverse[a]
        for c in range(a, len(matrix)):
            row, scale = root[c], root[c, a]
            for b in range(a + 1):
                target[b] += scale * row[b]
        for b in range(a):
            inverse[b, a] = target[b]
    return inverse, pivot


def independent_columns(states: States) -> NDArray[np.intp]:
    """The columns that are no combination of earlier ones."""
    root, _ = whiten(gram(states, np.ones(states.shape[1])), SAFE_PIVOT)
    return np.flatnonzero(root.diagonal())
