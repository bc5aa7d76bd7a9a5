"""A block-diagonal design of zeros and ones, with a block for each child."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from study.arrays import Floats, Ints
from study.compiled import vectorised
from study.estimation.algebra import TILE, States, write_gram, write_logits, write_sums


@dataclass(frozen=True)
class BlockDesign:
    """Each child has a log rate as its first parameter, and then one for each column of its states.

    Attributes:
        states: the children's arrays of columns by cells, end to end.
        borders: where each child's states, cells, parameters and information begin, and where the last end.
    """

    states: NDArray[np.uint8]
    borders: Ints

    @classmethod
    def of(cls, blocks: list[States]) -> Self:
        sizes = [(block.size, block.shape[1], len(block) + 1, (len(block) + 1) ** 2) for block in blocks]
        return cls(np.concatenate(blocks, axis=None), np.cumsum([(0, 0, 0, 0), *sizes], axis=0))

    @cached_property
    def child(self) -> Ints:
        """Of each cell."""
        return np.repeat(np.arange(len(self.borders) - 1), np.diff(self.borders[:, 1]))

    def log_rates(self, parameters: Floats) -> Floats:
        """That of each cell's child."""
        return parameters[self.borders[:-1, 2]][self.child]

    def logits(self, parameters: Floats) -> Floats:
        """Each cell's z."""
        return _logits(self.states, self.borders, parameters, np.empty(len(self.child)))

    def backward(self, slopes: Floats, values: Floats) -> Floats:
        """J' values, where a cell's row of J is 1 and then its slope times its states."""
        sums = _project(self.states, self.borders, slopes * values, np.empty(self.borders[-1, 2]))
        sums[self.borders[:-1, 2]] = np.add.reduceat(values, self.borders[:-1, 1])
        return sums

    def covariance(self, slopes: Floats, weights: Floats, precision: Floats) -> csr_array:
        """The inverse of `J' diag(weights) J + diag(precision)`."""
        entries = _grams(self.states, self.borders, weights * slopes**2, np.empty(self.borders[-1, 3]))
        with_rate, sizes = self.backward(slopes, weights), np.diff(self.borders[:, 2])
        columns = np.empty(len(entries), np.int64)
        for size in np.unique(sizes):
            borders, steps = self.borders[:-1][sizes == size], np.arange(size)
            parameters = borders[:, 2, None] + steps
            places = borders[:, 3, None, None] + size * steps[:, None] + steps
            information = entries[places]
            information[:, 0] = information[:, :, 0] = with_rate[parameters]
            information[:, steps, steps] += precision[parameters]
            entries[places], columns[places] = np.linalg.inv(information), parameters[:, None]
        return csr_array((entries, columns, np.append(0, np.repeat(sizes, sizes).cumsum())))


@vectorised
def _block(states: NDArray[np.uint8], borders: Ints, child: int) -> tuple[States, slice, slice]:
    """A child's states, its cells, and its parameters after the log rate."""
    first, last = borders[child], borders[child + 1]
    own = states[first[0] : last[0]].reshape(last[2] - first[2] - 1, last[1] - first[1])
    return own, slice(first[1], last[1]), slice(first[2] + 1, last[2])


@vectorised
def _logits(states: NDArray[np.uint8], borders: Ints, parameters: Floats, logits: Floats) -> Floats:
    for child in range(len(borders) - 1):
        own, cells, columns = _block(states, borders, child)
        write_logits(own, parameters[columns], logits[cells])
    return logits


@vectorised
def _project(states: NDArray[np.uint8], borders: Ints, values: Floats, sums: Floats) -> Floats:
    for child in range(len(borders) - 1):
        own, cells, columns = _block(states, borders, child)
        write_sums(own, values[cells], sums[columns])
    return sums


@vectorised
def _grams(states: NDArray[np.uint8], borders: Ints, weights: Floats, entries: Floats) -> Floats:
    """Leaves each block's first row and column, which are the log rate's."""
    for child in range(len(borders) - 1):
        own, cells, _ = _block(states, borders, child)
        size = len(own)
        matrix = np.empty((size, size))
        write_gram(own, weights[cells], matrix, np.empty((TILE, own.shape[1])))
        for row in range(size):
            for column in range(size):
                entries[borders[child, 3] + (row + 1) * (size + 1) + column + 1] = matrix[row, column]
    return entries
