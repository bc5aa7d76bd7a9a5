"""The slots that a run holds for one lane, each with its actors.

A slot is a placement group. Slots that wait are what the autoscaler sees as demand, and unlike a standing
request they vanish with the driver, so a killed run leaves no machines running.
"""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from study.sweep import work
from study.sweep.environment import thread_limits
from study.sweep.plan import Needs
from study.sweep.remote import Estimator, OwnCode, StageError, run_stage

Call = tuple[ray.ObjectRef, ray.ObjectRef]
"""A stage's result and its receipt."""

_LEAK_BYTES = 5e8
"""A worker that has grown by this much since its first batch is replaced."""


async def arrival(ref: ray.ObjectRef) -> Any:
    """The object's value. Cancelling `await ref` would cancel a future that Ray's client later sets."""
    relay = Future[Future]()

    def pass_on(finished: Future) -> None:
        if relay.set_running_or_notify_cancel():
            relay.set_result(finished)

    ref.future().add_done_callback(pass_on)
    return (await asyncio.wrap_future(relay)).result()


class Slot:
    """Room for one batch at a time. Its task and its actors take turns, and pass data within the node."""

    def __init__(self, needs: Needs, runtime_env: dict[str, Any], name: str) -> None:
        bundle = {"CPU": needs.cpus, "GPU": needs.gpus, "memory": needs.memory}
        self.group = placement_group([{key: amount for key, amount in bundle.items() if amount}], name=name)
        strategy = PlacementGroupSchedulingStrategy(self.group, placement_group_bundle_index=0)
        self._needs, self._options = needs, {"scheduling_strategy": strategy, "runtime_env": runtime_env}
        self._task: Any = run_stage.options(**self._options)
        self._estimator: Any = None
        self._own_code: Any = None
        self._own_code_ready: Any = None
        self._first_memory = 0

    def run(self, own_code: bool, stage: Callable, *arguments: Any) -> Call:
        if not own_code:
            return self._task.remote(stage, *arguments)
        if self._own_code is None:
            options: dict[str, Any] = {**self._options, "num_gpus": self._needs.gpus}
            if self._needs.cpus > 1:
                variables = options["runtime_env"].get("env_vars", {}) | thread_limits(self._needs.cpus)
                options["runtime_env"] = {**options["runtime_env"], "env_vars": variables}
            self._own_code = OwnCode.options(**options).remote()  # type: ignore[attr-defined]
            self._own_code_ready = self._own_code.ready.remote()
        return self._own_code.run.remote(stage, *arguments)

    def fit(self, own_code: bool, problems: ray.ObjectRef, piece: int = 0, pieces: int = 1) -> Call:
        if own_code:
            return self.run(own_code, work.fit_problems, problems, piece, pieces)
        if self._estimator is None:
            self._estimator = Estimator.options(**self._options).remote()  # type: ignore[attr-defined]
        return self._estimator.fit.remote(problems, piece, pieces)

    async def started(self) -> None:
        """Wait for the process of users' code, whose start is not part of a unit's time."""
        await arrival(self._own_code_ready)

    def note_memory(self, memory: int) -> None:
        """Give users' code a fresh process if it leaks."""
        self._first_memory = self._first_memory or memory
        if memory - self._first_memory > _LEAK_BYTES:
            ray.kill(self._own_code)
            self._own_code, self._first_memory = None, 0


class Pool:
    """Slots with the same needs, as many as `resize` asks for and the cluster can give."""

    def __init__(self, needs: Needs, runtime_env: dict[str, Any], new_name: Callable[[], str]) -> None:
        self.needs, self._runtime_env, self._new_name = needs, runtime_env, new_name
        self._pending: dict[Slot, asyncio.Task] = {}
        self._idle: asyncio.Queue[Slot] = asyncio.Queue()
        self._busy: set[Slot] = set()
        self._waiting = self._wanted = 0

    @property
    def size(self) -> int:
        """The slots in hand."""
        return self._idle.qsize() + len(self._busy)

    @property
    def demand(self) -> int:
        """The slots in use or awaited."""
        return len(self._busy) + self._waiting

    def resize(self, wanted: int) -> None:
        """Slots that are busy and too many go when their batches end."""
        self._wanted = wanted
        while self.size + len(self._pending) < wanted:
            slot = Slot(self.needs, self._runtime_env, self._new_name())
            self._pending[slot] = asyncio.create_task(self._admit(slot))
        while self._pending and self.size + len(self._pending) > wanted:
            slot, admission = self._pending.popitem()
            admission.cancel()
            remove_placement_group(slot.group)
        while self.size > wanted and not self._idle.empty():
            remove_placement_group(self._idle.get_nowait().group)

    async def acquire(self) -> Slot:
        self._waiting += 1
        try:
            slot = await self._idle.get()
        finally:
            self._waiting -= 1
        self._busy.add(slot)
        return slot

    def release(self, slot: Slot, *, sound: bool = True) -> None:
        """Removing a slot ends whatever still runs in it."""
        self._busy.remove(slot)
        if sound and self.size < self._wanted:
            self._idle.put_nowait(slot)
        else:
            remove_placement_group(slot.group)

    @contextmanager
    def returning(self, slot: Slot) -> Iterator[None]:
        """Take an acquired slot back afterwards, or drop it if its worker, actor or node may be gone."""
        sound = False
        try:
            yield
            sound = True
        except RayTaskError as error:
            if not (sound := isinstance(error.cause, StageError)):
                self._shun_workers()
            raise
        finally:
            self.release(slot, sound=sound)

    def _shun_workers(self) -> None:
        """A worker that once failed to import a task fails it for good, and Ray would go on offering it.

        Ray reuses a worker only within one runtime environment, so later slots get another.
        """
        variables = {**self._runtime_env.get("env_vars", {}), "STUDY_WORKERS": uuid.uuid4().hex}
        self._runtime_env = {**self._runtime_env, "env_vars": variables}

    async def _admit(self, slot: Slot) -> None:
        await arrival(slot.group.ready())
        del self._pending[slot]
        self._idle.put_nowait(slot)
