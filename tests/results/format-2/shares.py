import numpy as np

from study import StudyError


def fit(states, trials, successes, shrink=1.0):
    if shrink <= 0:
        raise StudyError("shrink must be above 0")
    return np.log((states.T @ successes + shrink) / (states.T @ (trials - successes) + shrink))
