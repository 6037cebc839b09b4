"""A real `ipad serve` in its own process."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


@contextmanager
def served(*arguments):
    """Yields the address."""
    command = [sys.executable, "-m", "ipad_eval.cli", "serve", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            announcement = server.stdout.readline()
            assert announcement.startswith("Serving")
            yield announcement.strip().partition(" at ")[2]
        finally:
            server.terminate()
