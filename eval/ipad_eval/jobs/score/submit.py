"""The job behind `ipad submit`: a plan for each scene, in the file that NAVSIM's server scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ipad_eval.jobs.score.planning import LogPlanner, covering
from ipad_eval.jobs.score.request import HUMAN, PDM_CLOSED, Logs, Request, list_scenes, run_scenes
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.navsim.submission import write_submission

SUBMISSION = "submission.pkl"


@dataclass(frozen=True)
class Submitted:
    """How many scenes were asked for, why each that has no plan has none, and any warnings."""

    expected: int
    failed: dict[str, str]
    warnings: set[str]


def submit_scenes(
    request: Request, about: Mapping[str, str], out: Path, execution: Execution
) -> Submitted:
    """Plan what `out` still lacks. The submission is written only if every scene has a plan."""
    spec = request.planner
    if spec is None or spec.name in (HUMAN, PDM_CLOSED):
        raise InputError(f"{request.label} reads annotations, which NAVSIM bars from submissions.")
    items, logs = list_scenes(request, for_scoring=False)
    job, identity = _PlanJob(spec, request, logs), request.identity()
    with run_scenes(job, items, out, execution, kind="submit", identity=identity) as run:
        failed = {record.id: record.problem for record in run.records() if record.result is None}
        warnings = {record.result["warning"] for record in run.records() if record.result}
        if not failed:
            plans = (
                (record.id, Plan(record.result["poses"], record.result["dt_s"]))
                for record in run.records()
                if record.result
            )
            write_submission(out / SUBMISSION, about, plans)
        return Submitted(len(items), failed, warnings - {""})


@dataclass(frozen=True)
class _PlanJob(Job):
    spec: PlannerSpec
    request: Request
    logs: Logs | None

    def inputs(self) -> Sequence[Path]:
        return self.spec.inputs

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        planner = LogPlanner(worker, self.spec, self.request, self.logs)

        def plan_scene(item: Item) -> Outcome:
            if item.payload.problem:
                raise InputError(item.payload.problem)
            plan = planner.plan(item.id, planner.observe(item.payload))
            plan = covering(plan, self.request.rules.horizon_s, extend=self.request.extend_plans)
            about = {"source": item.payload.source, "warning": planner.warning}
            return Outcome({"poses": plan.poses, "dt_s": plan.dt_s, **about})

        return plan_scene
