"""The driver: hands batches to slots, stores what comes back, and retries what does not."""

import asyncio
import json
import math
import shlex
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from study.progress import Progress
from study.results.parts import pack
from study.results.store import Store
from study.streams.events import Events
from study.sweep import work
from study.sweep.batches import Batch, HistoryBatch, StreamRun
from study.sweep.plan import LONGEST_BATCH, SHORTEST_BATCH, SPREAD_EDGES, Plan
from study.sweep.pool import Call, Pool, Slot
from study.sweep.remote import StageError
from study.sweep.usage import Usage

ATTEMPTS = 3
_TICK_SECONDS = 0.25
_SECONDS_WORTH_A_CPU = 30
"""A new CPU is asked for only if there is this much work for it, since machines take time to start."""
_MOST_PENDING = 256


class Runner:
    """Runs a plan on the connected cluster, on at most `cpus` CPUs."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        streams: dict[str, Events],
        cpus: int | None,
        runtime_env: dict[str, Any],
        progress: Progress,
    ) -> None:
        self._plan, self._store, self._cpus, self._progress = plan, store, cpus, progress
        self._streams = {label: ray.put(events) for label, events in streams.items()}
        self._pool = Pool(runtime_env)
        self._retries: deque[tuple[Batch, int]] = deque()
        self._usage = Usage()

    def run(self) -> Usage:
        """The event loop gets a thread of its own, so this also works inside a notebook's loop."""
        started, driver_started = time.perf_counter(), time.process_time()
        loop = asyncio.new_event_loop()
        main = loop.create_task(self._run())
        try:
            with ThreadPoolExecutor(1) as thread:
                try:
                    driving = thread.submit(loop.run_until_complete, main)
                    # Polars' signal handler restarts an endless wait, which would leave Ctrl-C unheard.
                    while not wait([driving], _TICK_SECONDS).done:
                        pass
                    driving.result()
                finally:
                    loop.call_soon_threadsafe(main.cancel)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            loop.close()
        self._usage.wall = time.perf_counter() - started
        self._usage.driver = time.process_time() - driver_started
        return self._usage

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                keeper = group.create_task(self._keep_pool())
                running: set[asyncio.Task] = set()
                while self._retries or self._plan.units_left or running:
                    if not (self._retries or self._plan.units_left):
                        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                        continue
                    slot = await self._pool.acquire()
                    batch, failures = (
                        self._retries.popleft() if self._retries else (self._plan.take(self._pool.size), 0)
                    )
                    task = group.create_task(self._attempt(batch, failures, slot))
                    running.add(task)
                    task.add_done_callback(running.discard)
                keeper.cancel()
        finally:
            self._pool.resize(0)
            await asyncio.get_running_loop().shutdown_default_executor()

    async def _keep_pool(self) -> None:
        while True:
            pool, plan = self._pool, self._plan
            backlog = len(self._retries) + min(
                plan.units_left, math.ceil(plan.seconds_left / SHORTEST_BATCH) + 2
            )
            present = int(ray.cluster_resources().get("CPU", 0))
            worthwhile = min(int(plan.seconds_left / _SECONDS_WORTH_A_CPU), present + _MOST_PENDING)
            most = self._cpus or max(present, worthwhile, min(pool.demand, present + _MOST_PENDING), 2)
            pool.resize(min(most, pool.demand + backlog))
            self._usage.most_cpus = max(self._usage.most_cpus, pool.size)
            self._progress("running" if pool.size else "waiting for CPUs", self._usage.units, plan.units)
            await asyncio.sleep(_TICK_SECONDS)

    async def _attempt(self, batch: Batch, failures: int, slot: Slot) -> None:
        """After one failure a batch runs again whole; after two, unit by unit, to find the one at fault."""
        try:
            part = await self._compute(batch, slot)
        except RayError as error:
            if failures and isinstance(batch, HistoryBatch) and batch.units > 1:
                self._retries.extend((unit, failures) for unit in batch.split())
                return
            if failures + 1 < ATTEMPTS:
                self._retries.append((batch, failures + 1))
                return
            part = pack({"failures": [self._failure(batch, error)]})
        await asyncio.to_thread(self._store.add, part)
        self._usage.units += batch.units

    async def _compute(self, batch: Batch, slot: Slot) -> bytes:
        if isinstance(batch, StreamRun):
            calls = [slot.run(work.evaluate_run, batch, self._streams[batch.data])]
        elif batch.table == "prediction":
            calls = [slot.run(work.predict_batch, batch)]
        elif batch.spans[0].point.edges > SPREAD_EDGES:
            return await self._spread(batch, slot)
        else:
            reduced = slot.run(work.reduce_batch, batch)
            fitted = slot.fit(reduced[0])
            calls = [reduced, fitted, slot.run(work.assess_batch, batch, reduced[0], fitted[0])]
        self._plan.observe(batch, await self._finish(slot, calls, actor_call=1))
        return await calls[-1][0]

    async def _spread(self, batch: HistoryBatch, slot: Slot) -> bytes:
        """One large graph, with its edges shared out over all actors."""
        reduced = slot.run(work.reduce_batch, batch)
        await self._finish(slot, [reduced])
        parts = min(
            batch.spans[0].point.edges, max(self._pool.size, math.ceil(batch.seconds / LONGEST_BATCH))
        )
        shares = [
            self._on_any_slot(lambda slot, part=part: slot.fit(reduced[0], part, parts), actor_call=0)
            for part in range(parts)
        ]
        fits = await asyncio.gather(*shares, return_exceptions=True)
        for fit in fits:
            if isinstance(fit, BaseException):
                raise fit
        return await (
            await self._on_any_slot(lambda slot: slot.run(work.assess_batch, batch, reduced[0], *fits))
        )

    async def _on_any_slot(self, start: Callable[..., Call], actor_call: int | None = None) -> ray.ObjectRef:
        slot = await self._pool.acquire()
        call = start(slot)
        await self._finish(slot, [call], actor_call)
        return call[0]

    async def _finish(self, slot: Slot, calls: list[Call], actor_call: int | None = None) -> float:
        """Wait for a slot's calls, free it, and give the seconds that they computed for."""
        started = time.perf_counter()
        with self._pool.returning(slot):
            seconds = [await timing for _, timing in calls]
        in_actor = sum(spent for index, spent in enumerate(seconds) if index == actor_call)
        self._usage.slots += time.perf_counter() - started
        self._usage.actors += in_actor
        self._usage.tasks += sum(seconds) - in_actor
        return sum(seconds)

    def _failure(self, batch: Batch, error: RayError) -> dict[str, str]:
        unit = json.dumps({"table": batch.table, **next(batch.unit_keys())})
        cause = error.cause if isinstance(error, RayTaskError) else error
        text = str(cause) if isinstance(cause, StageError) else f"{type(cause).__name__}: {cause}"
        replay = shlex.join(["study", "replay", str(self._store.folder), unit])
        return {"unit": unit, "error": text, "replay": replay}
