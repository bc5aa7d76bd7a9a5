"""Whether this machine can take a study."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from study.errors import StudyError
from study.sweep.costs import PROCESS_BYTES, driver_bytes
from study.sweep.design import Design
from study.sweep.plan import Plan

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def machine_memory() -> int:
    """In bytes, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        # The file says "max" where there is no limit.
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def unit_memory(plan: Plan) -> float:
    """The most that one unit takes."""
    asked = (lane.needs.memory for lane in plan.lanes if any(queue.own_method for queue in lane.queues))
    return max([0, *asked, *(queue.memory for queue in plan.queues)])


def affordable_cpus(plan: Plan, cpus: int | None) -> int | None:
    """`cpus` (None for all), or fewer if this machine's memory cannot keep so many at work."""
    fitting = max(1, int(machine_memory() / (unit_memory(plan) + PROCESS_BYTES)))
    fitting *= max((lane.needs.cpus for lane in plan.lanes), default=1)
    return fitting if fitting < (cpus or os.cpu_count() or 1) else cpus


def check_driver(design: Design) -> None:
    if driver_bytes(design) > (memory := machine_memory()):
        raise StudyError(
            f"models x replicates x grid points make {design.histories:,} "
            f"histories, whose tables need more than this machine's {memory / 1e9:.0f} GB of memory"
        )


def check_machine(plan: Plan, cpus: int | None, *, here: bool, ray: bool) -> None:
    """Refuse a plan whose units are past `--cpus` or, if they are to run here, past this machine's memory."""
    if ray and cpus and any(lane.needs.cpus > cpus for lane in plan.lanes):
        raise StudyError(f"resources.cpus is more than --cpus {cpus}: lower the one or raise the other")
    if here and (need := unit_memory(plan)) > (memory := machine_memory()):
        raise StudyError(
            f"one unit needs {need / 1e9:.0f} GB, and this machine has {memory / 1e9:.0f} GB: "
            "make the grid's sizes, the streams or resources.memory_gb smaller, or use a cluster"
        )
