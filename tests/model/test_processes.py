"""Training's processes under SLURM, and in a container."""

import os
import shutil
from types import SimpleNamespace

import pytest

from ipad_agent.training import processes
from ipad_agent.training.recipe import read_recipe
from ipad_eval.runner.machine import usable_memory_bytes
from ipad_sim import InputError

GIB = 1 << 30


@pytest.fixture
def slurm(monkeypatch):
    def start(**step):
        job = {"NTASKS": 4, "JOB_ID": 1234, "NODEID": 1, "NODELIST": "node[5-6]", **step}
        monkeypatch.setattr(os, "environ", {f"SLURM_{key}": str(job[key]) for key in job})

    return start


def test_a_batch_script_starts_its_own_devices_whatever_its_tasks(slurm):
    slurm()
    assert not processes.cluster_environment(4, 1).creates_processes_externally


def test_srun_may_start_every_device(slurm):
    slurm(STEP_NUM_TASKS=4, STEP_NUM_NODES=2)
    cluster = processes.cluster_environment(2, 2)
    assert (cluster.creates_processes_externally, cluster.world_size()) == (True, 4)


def test_one_task_a_node_starts_that_nodes_devices(slurm):
    slurm(NTASKS=2, STEP_NUM_TASKS=2, STEP_NUM_NODES=2)
    cluster = processes.cluster_environment(8, 2)
    assert not cluster.creates_processes_externally
    assert (cluster.main_address, cluster.main_port, cluster.node_rank()) == ("node5", 16234, 1)


@pytest.mark.parametrize(
    ("step", "devices", "nodes"),
    [({}, 2, 2), ({"STEP_NUM_TASKS": 4}, 2, 1), ({"STEP_NUM_TASKS": 4, "STEP_NUM_NODES": 2}, 4, 1)],
)
def test_tasks_that_do_not_fit_are_refused(slurm, step, devices, nodes):
    slurm(**step)
    with pytest.raises(InputError, match=f"srun --nodes={nodes} --ntasks-per-node={devices}"):
        processes.cluster_environment(devices, nodes)


def test_a_jobs_memory_is_its_own(slurm):
    slurm(MEM_PER_CPU=100, CPUS_ON_NODE=3)
    assert usable_memory_bytes() == 300 << 20


@pytest.mark.parametrize(
    ("memory_bytes", "shared_bytes", "loaders"),
    [
        (512 * GIB, 256 * GIB, 15),
        (16 * GIB, 8 * GIB, 5),
        (512 * GIB, 2 * GIB, 4),
        (GIB << 9, 64 << 20, 0),
    ],
)
def test_loaders_fit_into_memory(monkeypatch, tmp_path, memory_bytes, shared_bytes, loaders):
    """The released recipe's batch of 64 takes 243 MiB."""
    monkeypatch.setattr(processes, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=shared_bytes))
    recipe = read_recipe("navsim")
    assert processes.affordable_loaders(recipe, memory_bytes, devices=1, nodes=1) == loaders
