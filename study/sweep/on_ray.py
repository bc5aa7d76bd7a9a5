"""The runner on Ray: hands batches to slots, stores what comes back, and retries what does not."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait

import ray
from ray.exceptions import RayError, RayTaskError

from study.progress import Progress
from study.results.store import Store
from study.streams.events import Events
from study.sweep import work
from study.sweep.batches import Batch, HistoryBatch, StreamBatch
from study.sweep.environment import thread_limits
from study.sweep.plan import LONGEST_BATCH, Attempt, Lane, Plan, log
from study.sweep.pool import Call, Pool, Slot, arrival
from study.sweep.remote import Receipt, StageError
from study.sweep.sharing import Sharing
from study.sweep.usage import Usage

_TICK_SECONDS = 0.25
_SECONDS_WORTH_A_CPU = 30
"""A new CPU is asked for only if there is this much work for it, since machines take time to start."""
_MOST_PENDING = 256
_MOST_WARNINGS = 50


class RayRunner:
    """Runs a plan on the connected cluster, on at most `cpus` CPUs. A `private` one has no other runs."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        streams: Mapping[str, Events],
        progress: Progress,
        *,
        cpus: int | None,
        private: bool,
    ) -> None:
        self._plan, self._store, self._cpus, self._progress = plan, store, cpus, progress
        self._streams = {label: ray.put(events) for label, events in streams.items()}
        self._sharing = Sharing(not private)
        # A private Ray's workers inherit the limits, and start sooner without an environment of their own.
        runtime_env = {} if private else {"env_vars": thread_limits(1)}
        self._pools = {lane: Pool(lane.needs, runtime_env, self._sharing.new_name) for lane in plan.lanes}
        self._usage = Usage()
        self._warned: set[str] = set()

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
        self._usage.units = self._plan.settled
        self._usage.wall = time.perf_counter() - started
        self._usage.driver = time.process_time() - driver_started
        return self._usage

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                keeper = group.create_task(self._keep_pools())
                await asyncio.wait([group.create_task(self._drain(lane, group)) for lane in self._pools])
                keeper.cancel()
        finally:
            for pool in self._pools.values():
                pool.resize(0)
            await asyncio.get_running_loop().shutdown_default_executor()

    async def _drain(self, lane: Lane, group: asyncio.TaskGroup) -> None:
        pool, running = self._pools[lane], set[asyncio.Task]()
        while lane.units_left or running:
            if not lane.units_left:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                continue
            slot = await pool.acquire()
            task = group.create_task(self._attempt(lane, lane.take(pool.size), slot))
            running.add(task)
            task.add_done_callback(running.discard)

    async def _keep_pools(self) -> None:
        while True:
            pools = self._pools.values()
            held = sum(pool.size * pool.needs.cpus for pool in pools)
            slots = self._sharing.ceiling(sum(pool.size for pool in pools))
            present = int(ray.cluster_resources().get("CPU", 0))
            cpus = self._cpus or math.inf
            for lane, pool in self._pools.items():
                worthwhile = max(int(lane.seconds_left / _SECONDS_WORTH_A_CPU), pool.demand)
                most = self._cpus or max(present, min(worthwhile, present + _MOST_PENDING), 2)
                wanted = int(min(most, pool.demand + lane.batches_left, cpus / pool.needs.cpus, slots))
                pool.resize(wanted)
                cpus = max(cpus - max(wanted, pool.size) * pool.needs.cpus, 0)
                slots = max(slots - pool.size, 0)
            self._usage.most_cpus = max(self._usage.most_cpus, held)
            awaited = next((pool.needs for pool in pools if pool.demand), None)
            stage = "running" if held or awaited is None else f"waiting for {awaited}"
            self._progress(stage, self._plan.settled, self._plan.units)
            await asyncio.sleep(_TICK_SECONDS)

    async def _attempt(self, lane: Lane, attempt: Attempt, slot: Slot) -> None:
        plan, pool = self._plan, self._pools[lane]
        if (part := plan.given_up(attempt)) is not None:
            pool.release(slot)
        else:
            try:
                part, seconds = await self._compute(attempt.batch, pool, slot)
            except TimeoutError:
                text = f"ended after {plan.timeout / 60:g} minutes, the limit in resources.timeout_minutes"
                part = plan.failed(lane, attempt, text, certain=True, final=True)
            except RayError as error:
                cause = error.cause if isinstance(error, RayTaskError) else error
                certain = isinstance(cause, StageError)
                text = str(cause) if certain else f"{type(cause).__name__}: {cause}"
                part = plan.failed(lane, attempt, text, certain=certain, final=False)
            else:
                plan.succeeded(attempt, seconds)
        if part is not None:
            await asyncio.to_thread(self._store.add, part)

    async def _compute(self, batch: Batch, pool: Pool, slot: Slot) -> tuple[bytes, float]:
        own = batch.runs_own_code
        if isinstance(batch, StreamBatch):
            calls = [slot.run(own, work.compute, batch, self._streams[batch.run.data])]
        elif batch.spans[0].cost.shareable > 1:
            return await self._share_out(batch, pool, slot)
        elif own or batch.table == "prediction":
            calls = [slot.run(own, work.compute, batch)]
        else:
            posed = slot.run(own, work.pose_problems, batch)
            fitted = slot.fit(own, posed[0])
            calls = [posed, fitted, slot.run(own, work.assess_fits, batch, posed[0], fitted[0])]
        seconds = await self._finish(batch, pool, slot, calls, actor_call=1)
        return await arrival(calls[-1][0]), seconds

    async def _share_out(self, batch: HistoryBatch, pool: Pool, slot: Slot) -> tuple[bytes, float]:
        """One large problem, fitted in pieces on all actors."""
        own, spent = batch.runs_own_code, []

        async def on_a_slot(start: Callable[..., Call], actor_call: int | None = None) -> ray.ObjectRef:
            free = await pool.acquire()
            call = start(free)
            spent.append(await self._finish(batch, pool, free, [call], actor_call))
            return call[0]

        posed = slot.run(own, work.pose_problems, batch)
        spent.append(await self._finish(batch, pool, slot, [posed]))
        pieces = min(batch.spans[0].cost.shareable, max(pool.size, math.ceil(batch.seconds / LONGEST_BATCH)))
        shares = [
            on_a_slot(lambda free, piece=piece: free.fit(own, posed[0], piece, pieces), actor_call=0)
            for piece in range(pieces)
        ]
        fits = await asyncio.gather(*shares, return_exceptions=True)
        for fit in fits:
            if isinstance(fit, BaseException):
                raise fit
        part = await on_a_slot(lambda free: free.run(own, work.assess_fits, batch, posed[0], *fits))
        return await arrival(part), sum(spent)

    async def _finish(
        self, batch: Batch, pool: Pool, slot: Slot, calls: list[Call], actor_call: int | None = None
    ) -> float:
        """Wait for a slot's calls, free it, and give the seconds that they computed for."""
        started, own = time.perf_counter(), batch.runs_own_code
        with pool.returning(slot):
            if own:
                await slot.started()
            async with asyncio.timeout(self._plan.timeout if own else None):
                receipts: list[Receipt] = [await arrival(receipt) for _, receipt in calls]
            if own:
                slot.note_memory(receipts[-1].memory)
                self._pass_on(batch, receipts[-1].warnings)
        seconds = sum(receipt.seconds for receipt in receipts)
        in_actor = sum(
            receipt.seconds for index, receipt in enumerate(receipts) if own or index == actor_call
        )
        self._usage.slots += time.perf_counter() - started
        self._usage.actors += in_actor
        self._usage.tasks += seconds - in_actor
        return seconds

    def _pass_on(self, batch: Batch, warnings: tuple[str, ...]) -> None:
        for text in (f"{', '.join(batch.methods)} warned: {warning}" for warning in warnings):
            if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(text)
                log.warning("%s", text)
