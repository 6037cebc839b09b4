"""The `ipad` command. Each command imports its job when it is called, so that help is quick."""

import os
import sys
import traceback

from ipad_eval.cli.app import RUN_PLANNERS, app
from ipad_eval.cli.options import ExitStatus
from ipad_eval.runner.machine import ONE_THREAD_FOR_SUMS
from ipad_eval.runner.messages import without_controls

_NOT_ON_INTEL_MACS = ("torch", "lightning", "ray")


def main() -> None:
    """Run the command line, and exit with its status."""
    if RUN_PLANNERS.intersection(sys.argv[1:2]):
        from ipad_eval.cli.oversight import run_overseen

        if sys.argv[1] != "learn" and "numpy" not in sys.modules:  # Training wants every core.
            os.environ.update(ONE_THREAD_FOR_SUMS)
        run_overseen(_run)
    sys.exit(_run())


def _run() -> int:
    """Turns what users can cure into a message."""
    try:
        app()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        from ipad_sim.core.errors import InputError, RunStopped

        if isinstance(error, ModuleNotFoundError) and error.name in _NOT_ON_INTEL_MACS:
            error = InputError(
                f"This needs {error.name}, which is not installed. Intel Macs have no recent one: "
                "there, use a planner of your own or a baseline, with --workers 0."
            )
        if not isinstance(error, (InputError, OSError)):  # Python's status, 1, is a gate's verdict.
            print(without_controls(traceback.format_exc()), end="", file=sys.stderr)
            return ExitStatus.INCOMPLETE
        print(f"error: {without_controls(str(error))}", file=sys.stderr)
        return ExitStatus.INCOMPLETE if isinstance(error, RunStopped) else ExitStatus.BAD_INPUT
    return ExitStatus.DONE
