"""What `study run --dry-run` prints."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from study.sweep.launch import Launch


def print_needs(launch: "Launch") -> None:
    """On a cluster, this also checks that some node can take each unit."""
    from study.sweep.capacity import affordable_cpus, unit_memory
    from study.sweep.cluster import check_cluster, connect, is_private
    from study.sweep.costs import PROCESS_BYTES, START_SECONDS, driver_bytes

    design, plan = launch.design, launch.plan
    if not launch.ray:
        cpus = 1
    elif is_private(launch.address):
        cpus = affordable_cpus(plan, launch.cpus) or os.cpu_count() or 1
    else:
        with connect(launch.address):
            present = check_cluster(plan, private=False)
        cpus = launch.cpus or present or 1
    print(f"Units:     {plan.units:,} to compute, of {sum(plan.planned.values()):,} in the design")
    if design.generation:
        sizes = map(design.generation.mechanism.stream_size, design.points)
        draws = design.models * design.replicates * sum(size.draws or size.events for size in sizes)
        print(f"Histories: {design.histories:,} at {len(design.points):,} grid points")
        print(f"Draws:     about {draws:,.0f} triggers or events")
    worker, driver = (unit_memory(plan) + PROCESS_BYTES) / 1e9, driver_bytes(design) / 1e9
    print(f"Memory:    about {worker:.1f} GB per unit, and {driver + 1:.1f} GB for Ray and the driver")
    seconds = plan.seconds_left / cpus + (START_SECONDS if launch.ray else 0)
    machine = f"{cpus} CPUs" if cpus > 1 else "1 CPU"
    unknown = " if your own code is as quick as ours" if any(part.own for part in design.parts()) else ""
    print(f"Time:      about {seconds:,.0f} s on {machine}{unknown}, within a factor of 3")
