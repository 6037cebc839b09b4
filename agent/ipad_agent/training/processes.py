"""Who starts the devices' processes, and how many loaders each may have."""

import math
import os
import shutil
from pathlib import Path

from lightning.pytorch.plugins.environments import (  # type: ignore[attr-defined]
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from ipad_agent.model.layout import Layout
from ipad_agent.training.recipe import Recipe
from ipad_sim.core.errors import InputError

SHARED_MEMORY = Path("/dev/shm")
MAX_LOADING_BYTES = 16 << 30
"""For all of a machine's loaders, by default."""

_PROCESS_BYTES = 300 << 20
_BATCHES_IN_USE = 2
"""In shared memory besides one for each loader: the step's, and the one that Lightning holds."""


def cluster_environment(devices: int, nodes: int) -> ClusterEnvironment | None:
    """Under SLURM, who starts a process for each device. None leaves the choice to Lightning.

    Lightning assumes that `srun` has started them, and would train on as few as there are tasks.
    """
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return None
    # A batch script runs once, whatever --ntasks says. Only srun sets the step's variables.
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    hosts = int(os.environ.get("SLURM_STEP_NUM_NODES", 1))
    if tasks == 1 and (nodes == 1 or "NODE_RANK" in os.environ):
        return LightningEnvironment()
    if hosts != nodes or tasks not in (nodes, nodes * devices):
        raise InputError(
            f"SLURM started {tasks} of these processes on {hosts} of its nodes, which does not fit "
            f"--devices {devices} --nodes {nodes}. Start the command with "
            f"`srun --nodes={nodes} --ntasks-per-node={devices}`."
        )
    os.environ["SLURM_NTASKS_PER_NODE"] = str(tasks // nodes)  # --ntasks alone does not set it.
    slurm = SLURMEnvironment(auto_requeue=False)
    if tasks == nodes * devices:
        return slurm
    os.environ.update(
        MASTER_ADDR=slurm.main_address,
        MASTER_PORT=str(slurm.main_port),
        NODE_RANK=str(slurm.node_rank()),
    )
    return LightningEnvironment()


def affordable_loaders(recipe: Recipe, memory_bytes: int, *, devices: int, nodes: int) -> int:
    """The most loader processes for each device whose batches fit into the machine's memory.

    Together they take up to a third of it, and three quarters of what is free in /dev/shm.
    """
    batch_bytes = 3 * math.prod(Layout.of(recipe.model).shape) * recipe.batch_size
    batch_bytes = -(-batch_bytes // (devices * nodes))
    # A loader holds its samples, the batch made of them, and a copy of that in shared memory.
    loader_bytes = _PROCESS_BYTES + 3 * batch_bytes
    loaders = min(memory_bytes // 3, MAX_LOADING_BYTES) // devices // loader_bytes
    if SHARED_MEMORY.is_dir():
        shared_bytes = shutil.disk_usage(SHARED_MEMORY).free * 3 // 4 // devices
        loaders = min(loaders, shared_bytes // batch_bytes - _BATCHES_IN_USE)
    return max(loaders, 0)
