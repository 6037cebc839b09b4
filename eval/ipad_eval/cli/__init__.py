"""The `ipad` command. Each command imports its job when it is called, so that help is quick."""

import sys
import warnings

from ipad_eval.cli.app import app
from ipad_eval.cli.options import ExitStatus


def main() -> None:
    """Run the command line, turning what users can cure into a message."""
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    try:
        app()
    except (ValueError, OSError) as error:
        from ipad_sim.core.errors import InputError, RunStopped

        if not isinstance(error, (InputError, OSError)):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(ExitStatus.INCOMPLETE if isinstance(error, RunStopped) else ExitStatus.BAD_INPUT)
