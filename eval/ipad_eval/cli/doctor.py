"""`ipad doctor`."""

from typing import Annotated

from typer import Exit, Option

from ipad_eval.cli import backends, options
from ipad_eval.cli.options import ExitStatus
from ipad_eval.cli.score import Data

_VERDICT_WIDTH = 5


def doctor(
    bench2drive: backends.Bench2Drive = None,
    carla_root: backends.CarlaRoot = None,
    evaluator_python: backends.EvaluatorPython = None,
    gpus: backends.Gpus = None,
    towns: options.Towns = None,
    data: Data = None,
    split: Annotated[
        str | None, Option(metavar="NAME|FILTER.yaml", help="A NAVSIM split to look through.")
    ] = None,
    backend: Annotated[
        backends.Simulator | None,
        Option(help="The simulator to check for.", show_default="carla if given, or emulated"),
    ] = None,
) -> None:
    """Check this install, the GPUs, CARLA, Bench2Drive and NAVSIM's data, and say what to fix."""
    from ipad_eval.jobs.doctor import SetUp, Verdict, examine
    from ipad_eval.report.layout import wrapped

    sound = True
    for found in examine(
        SetUp(
            bench2drive,
            carla_root,
            evaluator_python,
            gpus,
            towns,
            data,
            split,
            backend and backend.value,
        )
    ):
        text = wrapped(f"{'':{_VERDICT_WIDTH}}{found.topic}: {found.text}", hanging="")
        print(f"{found.verdict.value:{_VERDICT_WIDTH}}{text.lstrip()}", flush=True)
        sound &= found.verdict is not Verdict.PROBLEM
    if not sound:
        raise Exit(ExitStatus.GATE_FAILED)
