"""A job that asks a planner for one plan an item, so that planners are tried without a world."""

import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim import Command, Observation

HEAD = """
import json, os, pickle, random, subprocess, sys, threading, time
from pathlib import Path
import numpy as np
from ipad_sim import Plan, Planner
HERE = Path(__file__).parent
"""


def write_planner(*, top="", init="pass", plan="pass", speed="1.0"):
    """Write `trial:Trial` in the working folder. `self.seed` is the item's number."""
    indent = textwrap.indent
    Path("trial.py").write_text(
        f"{HEAD}{top}\nclass Trial(Planner):\n"
        f"    def __init__(self, **arguments):\n{indent(init, ' ' * 8)}\n"
        "    def reset(self, seed):\n        self.seed = seed\n"
        f"    def plan(self, observation):\n{indent(plan, ' ' * 8)}\n"
        f"        return Plan(np.arange(1, 9)[:, None] * [float({speed}) / 2, 0, 0])\n"
    )


@dataclass
class Asking(Job):
    spec: PlannerSpec

    def start(self, worker):
        planner = worker.load_planner(self.spec)

        def ask(item):
            planner.reset(item.payload)
            plan = planner.plan(Observation(np.zeros(2), np.zeros(2), Command.FOLLOW_LANE))
            return Outcome({"speed": plan.poses[1, 0]})

        return ask


def forget_modules(folder):
    """As a new process would have."""
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


def ask(*pairs, out="out", spec=None, **execution):
    """The run after one start, with three items."""
    forget_modules(Path.cwd().parent)
    spec = spec or PlannerSpec.resolve("trial:Trial", pairs)
    items = [Item(f"n{number}", number) for number in range(3)]
    options = {"kind": "toy", "identity": {"planner": spec.hash}}
    execution = Execution(**{"workers": 0, **execution})
    with run_job(Asking(spec), items, Path(out), execution=execution, **options) as run:
        return run


def speeds(run):
    return [record.result and record.result["speed"] for record in run.records()]
