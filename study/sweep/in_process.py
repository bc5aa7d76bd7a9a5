"""The runner that needs no Ray: for debugging, and for work too small to be worth starting it."""

import time
from collections.abc import Mapping

from threadpoolctl import threadpool_limits

from study.progress import Progress
from study.results.store import Store
from study.streams.events import Events
from study.sweep import work
from study.sweep.batches import StreamBatch
from study.sweep.plan import Plan, log
from study.sweep.usage import Usage


def run_in_process(plan: Plan, store: Store, streams: Mapping[str, Events], progress: Progress) -> Usage:
    """Run the plan's batches one after another. A unit that fails is recorded, and shows its traceback."""
    usage, started, traced = Usage(most_cpus=1), time.perf_counter(), set[str]()
    # As on Ray's workers: sums would otherwise depend on the number of threads.
    with threadpool_limits(1, user_api="blas"):
        for lane in plan.lanes:
            while lane.units_left:
                progress("running", plan.settled, plan.units)
                attempt, began = lane.take(1), time.perf_counter()
                batch = attempt.batch
                if (part := plan.given_up(attempt)) is None:
                    try:
                        part = work.compute(
                            batch, streams[batch.run.data] if isinstance(batch, StreamBatch) else None
                        )
                    except (Exception, SystemExit) as error:
                        if batch.units == 1 and traced.isdisjoint(batch.methods):
                            traced.update(batch.methods)
                            log.warning("A unit failed here:", exc_info=True)
                        text = f"{type(error).__name__}: {error}"
                        part = plan.failed(lane, attempt, text, certain=True, final=True)
                    else:
                        plan.succeeded(attempt, time.perf_counter() - began)
                if part is not None:
                    store.add(part)
    usage.units = plan.settled
    usage.wall = usage.slots = usage.tasks = time.perf_counter() - started
    return usage
