"""Milliseconds that the best forecast takes on the test split of one history of the paper's size.

python -m jobs.benchmarks.filtering
"""

from functools import partial

import study
from jobs.benchmarks.timing import best_seconds, duration
from study.mechanisms.causal.filtering import BestForecast
from study.mechanisms.causal.ladder import ranking_task
from study.scoring.optimum import SCHEDULE


def forecast(model, events, chunks):
    best = BestForecast(model)
    return [best.replay(events, chunk.queries) for chunk in chunks]


if __name__ == "__main__":
    print("| Sigma | Time |\n|--:|--:|")
    for sigma in (1, 3, 5):
        model = study.sample_model(sigma=sigma)
        sampler = ranking_task(study.simulate(model), 0).sampler
        work = partial(forecast, model, sampler.events, list(sampler.chunks("test", SCHEDULE)))
        print(f"| {sigma} | {duration(best_seconds(work))} |")
