"""An estimator of one's own: Berkson's weighted least squares on each state's observed log-odds.

In a design: estimators = ["jobs.examples.least_squares:least_squares"]
"""

import numpy as np


def least_squares(states, trials, successes, prior=0.5):
    """`prior` is added to both counts of each state, which keeps its log-odds finite."""
    on, off = successes + prior, trials - successes + prior
    weights = on * off / (on + off)
    covariance = np.linalg.pinv(states.T * weights @ states)
    return covariance @ (states.T * weights @ np.log(on / off)), np.sqrt(covariance.diagonal())
