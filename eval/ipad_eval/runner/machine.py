"""How much of this machine a process may use, in a container or a scheduler's job too."""

import os
import sys

ONE_THREAD_FOR_SUMS = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
"""Variables for a planner's process. The order of a sum, and so its value, depends on threads."""


def usable_cores() -> int:
    """Ray's count heeds a container's quota, but not the cores that a process is pinned to."""
    from ray._private.utils import get_num_cpus

    cores = max(int(get_num_cpus(override_docker_cpu_warning=True)), 1)
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


def usable_memory_bytes() -> int:
    """The least of the machine's memory, a container's limit and a SLURM job's."""
    from ray._common.utils import get_system_memory

    per_core_mib = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    job_mib = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    job_mib = job_mib or per_core_mib * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    total = int(get_system_memory())
    return min(total, job_mib << 20) if job_mib else total
