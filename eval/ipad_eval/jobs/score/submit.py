"""The job behind `ipad submit`: a plan for each scene, in the file that NAVSIM's server scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ipad_eval.jobs.score.planning import LogPlanner, covering
from ipad_eval.jobs.score.request import HUMAN, PDM_CLOSED, SceneRequest
from ipad_eval.jobs.score.tasks import Logs, SceneJob, Task, list_scenes
from ipad_eval.results.scene_metrics import TWO_STAGE
from ipad_eval.results.scenes import SceneInputs
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.navsim.submission import write_submission
from ipad_sim.replay.rules import PDMS

SUBMISSION = "submission.pkl"

_BARRED = "reads annotations, which NAVSIM bars from submissions."


@dataclass(frozen=True)
class Submitted:
    """How many scenes were asked for, why each that has no plan has none, and any warning."""

    expected: int
    failed: dict[str, str]
    warning: str


def submit_scenes(
    request: SceneRequest, about: Mapping[str, str], out: Path, execution: Execution
) -> Submitted:
    """Plan what `out` still lacks. The submission is written only if every scene has a plan."""
    spec = request.planner
    if spec is None or spec.name in (HUMAN, PDM_CLOSED):
        raise InputError(f"{request.label} {_BARRED}")
    if request.rules not in (PDMS, TWO_STAGE):
        raise InputError("NAVSIM takes submissions for pdms (v1.1) and epdms-two-stage (v2.2).")
    listing = list_scenes(request, for_scoring=False)
    job, identity = _PlanJob(spec, request, listing.logs), request.identity()
    with run_job(
        job, listing.items, out, execution=execution, kind="submit", identity=identity
    ) as run:
        records = list(run.records())
        failed = {record.id: record.problem for record in records if record.result is None}
        results = {record.id: record.result for record in records if record.result}
        seen = SceneInputs.model_validate(next(iter(results.values()), {}))
        if failed:
            (out / SUBMISSION).unlink(missing_ok=True)  # It is of data that has since changed.
        else:
            plans = {token: Plan(each["poses"], each["dt_s"]) for token, each in results.items()}
            followers = [token for group in listing.groups for token in group.followers]
            second_stage = [(token, plans.pop(token)) for token in followers]
            write_submission(
                out / SUBMISSION,
                about,
                plans.items(),
                second_stage=second_stage or None,
                images=seen.images,
                warning=seen.warning,
            )
        return Submitted(len(records), failed, seen.warning)


@dataclass(frozen=True)
class _PlanJob(SceneJob):
    spec: PlannerSpec
    request: SceneRequest
    logs: Logs | None

    def inputs(self) -> Sequence[Path]:
        return self.spec.inputs

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        planner = LogPlanner(worker, self.spec, self.request, self.logs)
        if planner.is_privileged:
            raise InputError(f"{self.spec.label} {_BARRED}")

        def plan_scene(item: Item) -> Outcome:
            task: Task = item.payload
            if task.problem:
                raise InputError(task.problem)
            inputs = planner.inputs(task)
            plan = planner.plan(item.id, planner.observe(task))
            plan = covering(plan, self.request.rules.horizon_s, extend=self.request.extend_plans)
            stored = inputs.model_dump(mode="json")
            return Outcome({**stored, "poses": plan.poses, "dt_s": plan.dt_s})

        return plan_scene
