"""Linear algebra on binary designs, stored as bytes with shape (columns, rows).

A design of bytes stays in cache where one of floats does not, and these loops run on one thread in a
fixed order, so no result depends on how many cores there are.

Kernels write into arrays that they are given. One that allocates takes about twice as long to compile.
"""

import math
from typing import Any

import numpy as np
from numba import int64
from numba.extending import intrinsic
from numpy.typing import NDArray

from study.arrays import Floats
from study.compiled import vectorised

States = NDArray[np.uint8]

LOST_PIVOT = 1e-13
"""A Cholesky pivot below this share of its diagonal entry is rounding error."""
SAFE_PIVOT = 1e-8
"""One above this share is not, however the errors have piled up."""
TILE = 4
"""The rows of scratch that `write_gram` needs."""

kernel = vectorised(_nrt=False)
inlined = kernel(inline="always")
"""Compiled as part of the caller. Each level of ordinary calls would optimise all the code below it again."""


@kernel
def write_logits(states: States, theta: Floats, logits: Floats) -> None:
    """X theta, over as many columns as theta has. Four at a time save loads and stores."""
    columns, rows = len(theta), len(logits)
    for row in range(rows):
        logits[row] = 0.0
    for first in range(0, columns - 3, 4):
        x0, x1, x2, x3 = states[first], states[first + 1], states[first + 2], states[first + 3]
        t0, t1, t2, t3 = theta[first], theta[first + 1], theta[first + 2], theta[first + 3]
        for row in range(rows):
            logits[row] += t0 * x0[row] + t1 * x1[row] + t2 * x2[row] + t3 * x3[row]
    for column in range(columns & ~3, columns):
        x0, t0 = states[column], theta[column]
        for row in range(rows):
            logits[row] += t0 * x0[row]


@kernel
def write_sums(states: States, values: Floats, sums: Floats) -> None:
    """X' values: for each column, the sum over the rows in which it is on."""
    for column in range(len(states)):
        on, total = states[column], 0.0
        for row in range(len(values)):
            total += values[row] * on[row]
        sums[column] = total


@kernel
def write_gram(states: States, weights: Floats, matrix: Floats, scratch: Floats) -> None:
    """X' diag(weights) X, in tiles of 4 by 4 so that each load feeds four sums."""
    columns, rows = states.shape
    last = columns - 1
    a0, a1, a2, a3 = scratch[0], scratch[1], scratch[2], scratch[3]
    for a in range(0, columns, 4):
        for offset in range(4):
            on, target = states[min(a + offset, last)], scratch[offset]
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
            tile = s0, s1, s2, s3, t0, t1, t2, t3, u0, u1, u2, u3, v0, v1, v2, v3
            for down in range(a, min(a + 4, columns)):
                for across in range(b, min(b + 4, down + 1)):
                    matrix[down, across] = matrix[across, down] = tile[4 * (down - a) + across - b]


@kernel
def whiten(matrix: Floats, floor: float, root: Floats) -> float:
    """Write the inverse W of a symmetric matrix's Cholesky factor to `root`, and the factor over `matrix`.

    Returns the smallest pivot over the diagonal. W'W is the matrix's inverse. A column whose relative pivot
    is not above `floor` depends on earlier ones: it is passed over, and its row of W and its pivot are zero.
    """
    smallest = 1.0
    for a in range(len(matrix)):
        row, target = matrix[a], root[a]
        pivot = row[a]
        for b in range(len(matrix)):
            target[b] = 0.0
        for b in range(a):
            earlier, total = matrix[b], row[b]
            for c in range(b):
                total -= row[c] * earlier[c]
            row[b] = total * root[b, b]
            pivot -= row[b] * row[b]
        if not pivot > floor * abs(row[a]) + 1e-290:
            smallest = 0.0
            continue
        if pivot / row[a] < smallest:
            smallest = pivot / row[a]
        target[a] = 1 / math.sqrt(pivot)
        for b in range(a):
            earlier, scale = root[b], row[b] * target[a]
            for c in range(b + 1):
                target[c] -= scale * earlier[c]
    return smallest


@kernel
def write_square(root: Floats, square: Floats) -> None:
    """W'W, for a lower triangle W."""
    for a in range(len(root)):
        target = square[a]
        for b in range(a + 1):
            target[b] = 0.0
        for c in range(a, len(root)):
            row, scale = root[c], root[c, a]
            for b in range(a + 1):
                target[b] += scale * row[b]
        for b in range(a):
            square[b, a] = target[b]


def combine(states: States, theta: Floats) -> Floats:
    write_logits(states, theta, logits := np.empty(states.shape[1]))
    return logits


def gram(states: States, weights: Floats) -> Floats:
    matrix = np.empty((len(states), len(states)))
    write_gram(states, weights, matrix, np.empty((TILE, len(weights))))
    return matrix


def invert(matrix: Floats) -> tuple[Floats, float]:
    """A symmetric matrix's inverse and its smallest relative pivot, which is zero if there is no inverse."""
    inverse, root = matrix.copy(), np.empty(matrix.shape)
    pivot = whiten(inverse, LOST_PIVOT, root)
    write_square(root, inverse)
    return inverse, pivot


def whitened_gram(states: States, weights: Floats) -> tuple[Floats, float]:
    """`whiten`'s root and pivot, for a test of rank."""
    root = np.empty((len(states), len(states)))
    return root, whiten(gram(states, weights), SAFE_PIVOT, root)


def independent_columns(states: States) -> NDArray[np.intp]:
    """The columns that are no combination of earlier ones."""
    return np.flatnonzero(whitened_gram(states, np.ones(states.shape[1]))[0].diagonal())


def count_overlaps(states: States) -> Floats:
    """X'X, which without weights takes one count of bits for 64 rows."""
    words = np.zeros((len(states), -(-states.shape[1] // 64)), np.uint64)
    words.view(np.uint8)[:, : -(-states.shape[1] // 8)] = np.packbits(states, axis=1)
    _count_bits(words, counts := np.empty((len(states), len(states))))
    return counts


def _population_count(_: Any, word: Any) -> tuple:
    return int64(word), lambda _, builder, __, arguments: builder.ctpop(*arguments)


_ones_in: Any = intrinsic(_population_count)


@kernel
def _count_bits(words: NDArray[np.uint64], counts: Floats) -> None:
    for a in range(len(words)):
        for b in range(a + 1):
            total = 0
            for word in range(words.shape[1]):
                total += _ones_in(words[a, word] & words[b, word])
            counts[a, b] = counts[b, a] = total
