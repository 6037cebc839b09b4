"""What tells one planner object from another."""

import logging
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from ipad_agent import load_planner
from ipad_eval.runner.contents import Unreadable, digest_of_contents

NOTEBOOK = """
import dataclasses, enum, functools, re, types
import numpy as np
from ipad_sim import Planner

GAIN = 2
settings = types.ModuleType("settings")
settings.margin = 0.5

class Mode(enum.Enum):
    CALM = 1
    RASH = 2

@dataclasses.dataclass(slots=True)
class Config:
    horizon: int = 8

@functools.cache
def helper(scale=3):
    return GAIN * scale * settings.margin

def closing(offset):
    return lambda: offset

class Mine(Planner):
    history_s = (0.5,)

    def __init__(self):
        self.weights, self.config, self.mode = np.arange(5000.0), Config(), Mode.CALM
        self.names, self.shift, self.me = {"a", "b", "c"}, closing(7), self
        self.pattern, self.rng = re.compile("x+"), np.random.default_rng(5)

    def __getstate__(self):
        return {}

    @property
    def limit(self):
        return 30

    def plan(self, observation):
        return [helper() + step for step in (11, 12)]

planner = Mine()
"""


def run_cells(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return digest_of_contents(namespace["planner"])


def test_running_the_cells_again_gives_the_same_planner_also_in_another_process():
    digest = run_cells(NOTEBOOK)
    assert run_cells(f"# A comment.\n\nmargin = 'named like an attribute'\n{NOTEBOOK}") == digest
    show = "from ipad_eval.runner.contents import *; print(digest_of_contents(planner))"
    assert subprocess.check_output([sys.executable, "-c", NOTEBOOK + show], text=True).split() == [
        digest
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("planner = Mine()", "planner = Mine(); planner.weights[2500] += 1e-9"),
        ("planner = Mine()", "planner = Mine(); planner.config.horizon = 9"),
        ("planner = Mine()", "planner = Mine(); planner.plan = lambda observation: 0"),
        ("arange(5000.0)", "arange(5000.0).reshape(2, -1)"),
        ("GAIN = 2", "GAIN = 3"),
        ("margin = 0.5", "margin = 0.6"),
        ("scale=3", "scale=4"),
        ("closing(7)", "closing(8)"),
        ("(0.5,)", "(1.0,)"),
        ("Mode.CALM", "Mode.RASH"),
        ('"c"', '"d"'),
        ("x+", "x*"),
        ("default_rng(5)", "default_rng(6)"),
        ("return 30", "return 31"),
        ("helper() + step", "helper() - step"),
        ("(11, 12)", "(11, 13)"),
    ],
)
def test_any_change_that_could_alter_a_plan_shows(old, new):
    assert run_cells(NOTEBOOK.replace(old, new)) != run_cells(NOTEBOOK)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_networks_weights_and_mode_count(dtype):
    def network():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).to(dtype)

    trained, evaluating, digest = network(), network().eval(), digest_of_contents(network())
    assert digest_of_contents(trained) == digest
    trained[0].weight.data[1, 1] += 0.5
    assert len({digest, digest_of_contents(trained), digest_of_contents(evaluating)}) == 3


def test_the_bundled_model_is_known_again_until_a_weight_changes():
    first, second = load_planner(), load_planner()
    assert digest_of_contents(first) == digest_of_contents(second)
    next(second._inference.network.parameters()).data *= 2
    assert digest_of_contents(first) != digest_of_contents(second)


def test_a_file_of_weights_that_it_names_counts(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"one")
    digest = digest_of_contents({"model": path})
    path.write_bytes(b"two")
    assert digest_of_contents({"model": path}) != digest


def test_logs_and_locks_do_not_count_and_what_cannot_be_seen_is_named(tmp_path):
    with (tmp_path / "log").open("w") as log:
        held = [np.ones(2), logging.getLogger("mine"), threading.Lock(), log]
        digest = digest_of_contents(held)
        log.write("a line")
        assert digest_of_contents(held) == digest
    with socket.socket() as connection, pytest.raises(Unreadable, match=r"socket\.socket"):
        digest_of_contents([held, connection])
