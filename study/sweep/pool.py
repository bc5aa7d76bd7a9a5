"""The CPUs that a run holds, each with an estimator actor.

A slot is a one-CPU placement group. Slots that wait for a CPU are what the autoscaler sees as demand, and
unlike a standing request they vanish with the driver, so a killed run leaves no machines running.
"""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from study.sweep.remote import Estimator, StageError, run_stage

Call = tuple[ray.ObjectRef, ray.ObjectRef]
"""A stage's result and its seconds."""


class Slot:
    """One CPU. Its task and its actor take turns, and pass data within the node."""

    def __init__(self, runtime_env: dict[str, Any]) -> None:
        self.group = placement_group([{"CPU": 1}])
        self._options = {
            "scheduling_strategy": PlacementGroupSchedulingStrategy(
                self.group, placement_group_bundle_index=0
            ),
            "runtime_env": runtime_env,
        }
        self._task: Any = run_stage.options(**self._options)
        self._actor: Any = None

    def run(self, stage: Callable, *arguments: Any) -> Call:
        return self._task.remote(stage, *arguments)

    def fit(self, fittings: ray.ObjectRef, part: int = 0, parts: int = 1) -> Call:
        if self._actor is None:
            self._actor = Estimator.options(**self._options).remote()  # type: ignore[attr-defined]
        return self._actor.fit.remote(fittings, part, parts)


class Pool:
    """Slots, as many as `resize` asks for and the cluster can give."""

    def __init__(self, runtime_env: dict[str, Any]) -> None:
        self._runtime_env = runtime_env
        self._pending: dict[Slot, asyncio.Task] = {}
        self._idle: asyncio.Queue[Slot] = asyncio.Queue()
        self._busy: set[Slot] = set()
        self._waiting = 0

    @property
    def size(self) -> int:
        """The CPUs in hand."""
        return self._idle.qsize() + len(self._busy)

    @property
    def demand(self) -> int:
        """The slots in use or awaited."""
        return len(self._busy) + self._waiting

    def resize(self, wanted: int) -> None:
        while self.size + len(self._pending) < wanted:
            slot = Slot(self._runtime_env)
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

    @contextmanager
    def returning(self, slot: Slot) -> Iterator[None]:
        """Take an acquired slot back afterwards, or drop it if its worker, actor or node may be gone."""
        try:
            yield
        except RayTaskError as error:
            if isinstance(error.cause, StageError):
                self._idle.put_nowait(slot)
            else:
                self._shun_workers()
                remove_placement_group(slot.group)
            raise
        except BaseException:
            remove_placement_group(slot.group)
            raise
        else:
            self._idle.put_nowait(slot)
        finally:
            self._busy.remove(slot)

    def _shun_workers(self) -> None:
        """A worker that once failed to import a task fails it for good, and Ray would go on offering it.

        Ray reuses a worker only within one runtime environment, so later slots get another.
        """
        variables = {**self._runtime_env.get("env_vars", {}), "STUDY_WORKERS": uuid.uuid4().hex}
        self._runtime_env = {**self._runtime_env, "env_vars": variables}

    async def _admit(self, slot: Slot) -> None:
        await slot.group.ready()
        del self._pending[slot]
        self._idle.put_nowait(slot)
