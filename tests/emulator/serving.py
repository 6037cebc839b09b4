"""`ipad emulate` as a process, and a namespace for whatever starts a Traffic Manager."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

import pytest

# The Traffic Manager listens on every interface, so it is given only loopback.
_ISOLATED = ["unshare", "--map-root-user", "-n", "-p", "-f", "--kill-child", "--mount-proc"]
_ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


@contextmanager
def emulating(client, *options, stderr=None):
    """Yield the port of a new `ipad emulate`."""
    command = [sys.executable, "-m", "ipad_eval.cli", "emulate", "--port", "0", "--client", client]
    command += map(str, options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as server:
        try:
            yield int(server.stdout.readline().rpartition(":")[2])
        finally:
            server.terminate()


def isolated(*command, **options):
    """Run a command in a network and process namespace of its own, or skip the test."""
    if reason := _why_not_isolated():
        pytest.skip(f"needs a namespace with loopback alone: {reason}")
    words = [*_ISOLATED, *map(str, command)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def beside_emulator(client, options, command):
    """Run a command, with the port as its last word, in one namespace with a new emulator."""
    plan = json.dumps([client, options, command], default=str)
    return isolated(sys.executable, __file__, plan)


@cache
def _why_not_isolated():
    try:
        done = subprocess.run([*_ISOLATED, "true"], capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error)
    return done.returncode and done.stderr.strip()


if __name__ == "__main__":
    client, options, command = json.loads(sys.argv[1])
    with emulating(client, "--town", "Millbrook", *options) as port:
        sys.exit(subprocess.call([*map(str, command), str(port)]))
