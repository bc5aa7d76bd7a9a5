"""The posterior mode of a model of the cells' rates, by Fisher scoring with conjugate gradients.

The common level ties every edge's parameters to every other's, so the information matrix is dense. It is
never formed: a product with it takes two passes over the spells, and without that tie it is easily inverted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from study.arrays import Floats, Ints
from study.influence.risk import Expansion

MAX_STEPS = 200
MAX_HALVINGS = 30
MAX_PRODUCTS = 200
LONGEST_STEP = 3.0
"""In any cell's log rate. The quadratic approximation of an exponential holds no further."""
STEP_ACCURACY = 0.1
SMALLEST_GAIN = 1e-3
"""In nats. A step that promises less moves no estimate by a twentieth of its error, and is the last."""

LinearMap = Callable[[Floats], Floats]


class Linearised(NamedTuple):
    """The cells' log rates, and products with their Jacobian J in the parameters.

    `inverse(weights, precision)` multiplies by the inverse of `J' diag(weights) J + diag(precision)`.
    """

    log_rates: Floats
    forward: LinearMap
    backward: LinearMap
    inverse: Callable[[Floats, Floats], LinearMap]


@dataclass(frozen=True)
class Posterior:
    """A model, a likelihood of the `observed` changes, and normal priors with a `centre` and `precision`."""

    model: Callable[[Floats], Linearised]
    likelihood: Callable[[Floats], Expansion]
    observed: Ints
    centre: Floats
    precision: Floats

    def at(self, parameters: Floats) -> "Point":
        model = self.model(parameters)
        # A step too far may overflow. Its value is then no number, and the step is halved.
        with np.errstate(all="ignore"):
            likelihood = self.likelihood(model.log_rates)
        value = likelihood.value - self.precision @ (parameters - self.centre) ** 2 / 2
        return Point(self, parameters, model, likelihood, float(value))


@dataclass(frozen=True)
class Point:
    """The log posterior around some parameters."""

    posterior: Posterior
    parameters: Floats
    model: Linearised
    likelihood: Expansion
    value: float

    def gradient(self) -> Floats:
        pull = self.posterior.precision * (self.parameters - self.posterior.centre)
        return self.model.backward(self.posterior.observed - self.likelihood.expected) - pull

    def solve(self, vectors: list[Floats], accuracy: float) -> list[Floats]:
        """The inverse of the posterior's information times each vector."""
        model, precision, shape = self.model, self.posterior.precision, (len(self.parameters),) * 2

        def product(vector: Floats) -> Floats:
            return model.backward(self.likelihood.information(model.forward(vector))) + precision * vector

        matrix = LinearOperator(shape, product, dtype=float)
        rough = LinearOperator(shape, model.inverse(self.likelihood.expected, precision), dtype=float)
        return [cg(matrix, vector, rtol=accuracy, maxiter=MAX_PRODUCTS, M=rough)[0] for vector in vectors]


def find_mode(posterior: Posterior, start: Floats) -> tuple[Point, bool]:
    """The mode, and whether the steps converged to it."""
    point = posterior.at(start)
    for _ in range(MAX_STEPS):
        gradient = point.gradient()
        (step,) = point.solve([gradient], STEP_ACCURACY)
        if gradient @ step / 2 < SMALLEST_GAIN:
            return posterior.at(point.parameters + step), True
        step *= LONGEST_STEP / np.abs(point.model.forward(step)).max(initial=LONGEST_STEP)
        trials = (posterior.at(point.parameters + step / 2**halvings) for halvings in range(MAX_HALVINGS))
        better = next((trial for trial in trials if point.value < trial.value < np.inf), None)
        if better is None:
            break
        point = better
    return point, False
