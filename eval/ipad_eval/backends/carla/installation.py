"""The user's Bench2Drive checkout, CARLA install and evaluator's Python, and what they need."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ipad_eval.backends.carla import launcher
from ipad_eval.backends.carla.evaluator_source import check_evaluator
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash

EVALUATOR = "leaderboard/leaderboard/leaderboard_evaluator.py"

_ROUTE_PARSER = "leaderboard/leaderboard/utils/route_parser.py"
_NEWEST_STOCK_PYTHON = (3, 8)
_IMPORT_TIMEOUT_S = 600.0
_SPECIAL_IN_SHELL = re.compile(r"[^\w@%+=,./-]")
_RECIPE = "docs/carla.md has a recipe for its environment."
_CURES = {
    "agents": (
        "It comes with CARLA, in PythonAPI/carla/agents: check --carla-root. Without CARLA, put "
        "that folder's parent on PYTHONPATH: docs/emulator.md says how to get it."
    ),
    "carla": "Install it there: pip install carla==0.9.15.",
    "pkg_resources": "Install it there: pip install 'setuptools<81'.",
}


def find_checkout(folder: Path | None) -> Path:
    if folder is None:
        raise InputError("Name your Bench2Drive checkout with --bench2drive.")
    folder = folder.expanduser().absolute()
    if not (folder / EVALUATOR).is_file():
        raise InputError(f"{folder} is no Bench2Drive checkout: it has no {EVALUATOR}.")
    if os.pathsep in str(folder):
        raise InputError(f"{folder}: PYTHONPATH cannot hold a path with {os.pathsep!r}. Move it.")
    return folder


def find_carla(folder: Path | None) -> Path:
    """The install at `folder`, or else at `CARLA_ROOT`."""
    given = folder or os.environ.get("CARLA_ROOT")
    if not given:
        raise InputError("Name your CARLA install with --carla-root, or set CARLA_ROOT.")
    folder = Path(given).expanduser().absolute()
    if special := _SPECIAL_IN_SHELL.search(str(folder)):
        raise InputError(
            f"{folder}: the evaluator puts this path in a shell command, unquoted, where "
            f"{special[0]!r} would be misread. Give a symbolic link with a plain path instead."
        )
    if not (folder / launcher.SERVER_SCRIPT).is_file():
        raise InputError(f"{folder} is no CARLA install: it has no {launcher.SERVER_SCRIPT}.")
    if not os.access(folder / launcher.SERVER_SCRIPT, os.X_OK):
        raise InputError(
            f"{folder / launcher.SERVER_SCRIPT} is not executable. Make it so with chmod +x."
        )
    return folder


def find_python(name: Path | None) -> Path:
    """Links are not followed, since that would leave a virtual environment."""
    if name is None:
        raise InputError(f"Name the evaluator's Python with --evaluator-python. {_RECIPE}")
    if not (found := shutil.which(name.expanduser())):
        raise InputError(f"--evaluator-python {name}: there is no such program. {_RECIPE}")
    return Path(found).absolute()


def check_towns(carla_root: Path, names: Iterable[str]) -> bool:
    """Refuse towns that a packaged CARLA lacks. False if it shows no maps to check against."""
    maps = {path.stem for path in carla_root.glob("CarlaUE4/Content/*/Maps/**/*.umap")}
    if maps and (absent := sorted(set(names) - maps)):
        raise InputError(
            f"{carla_root} has no {', '.join(absent)}. Import CARLA's AdditionalMaps package for "
            "its own towns. The project's town exists only in the embedded world."
        )
    return bool(maps)


def town_folder(carla_root: Path, name: str) -> Path | None:
    """Where the install keeps a town's OpenDRIVE file."""
    files = carla_root.glob("CarlaUE4/Content/Carla/Maps/**/OpenDrive/*.xodr")
    return next((file.parent for file in files if file.stem == name), None)


class Versions(NamedTuple):
    """Of the evaluator's Python, such as `Python 3.8`, and of its `carla` package."""

    python: str
    client: str


@dataclass(frozen=True)
class Installation:
    """Absolute paths, from the `find_` functions.

    Attributes:
        carla_root: The emulator needs none, and takes only the `agents` package from one.
        user_path: The user's own PYTHONPATH. A worker's is this package's, for another Python.
    """

    checkout: Path
    carla_root: Path | None
    python: Path
    user_path: str
    emulated: bool

    @classmethod
    def find(
        cls,
        checkout: Path | None,
        carla_root: Path | None,
        python: Path | None,
        *,
        emulated: bool = False,
    ) -> "Installation":
        checkout = find_checkout(checkout)
        if emulated:
            given = carla_root or os.environ.get("CARLA_ROOT")
            carla_root = Path(given).expanduser().absolute() if given else None
        else:
            carla_root = find_carla(carla_root)
        user_path = os.environ.get("PYTHONPATH", "")
        return cls(checkout, carla_root, find_python(python), user_path, emulated)

    def command(self, *mode: str) -> list[str]:
        """What runs the evaluator, less its options."""
        return [str(self.python), launcher.__file__, *mode, str(self.checkout / EVALUATOR)]

    def rules_hash(self) -> str:
        """Of the checkout's code that sets scenarios up and scores them."""
        packages = ("leaderboard/leaderboard", "scenario_runner/srunner")
        files = sorted(file for each in packages for file in self.checkout.glob(f"{each}/**/*.py"))
        return hashlib.sha256("".join(map(file_hash, files)).encode()).hexdigest()[:12]

    def variables(self) -> dict[str, str]:
        """What Bench2Drive's own start scripts export for every agent."""
        leaderboard, runner = self.checkout / "leaderboard", self.checkout / "scenario_runner"
        root = self.carla_root
        api = [root / "PythonAPI", root / "PythonAPI/carla"] if root else []
        path = [*api, leaderboard, leaderboard / "team_code", runner]
        return {
            "CARLA_ROOT": str(root or ""),
            "LEADERBOARD_ROOT": str(leaderboard),
            "SCENARIO_RUNNER_ROOT": str(runner),
            "IS_BENCH2DRIVE": "True",
            "PYTHONPATH": os.pathsep.join(filter(None, [self.user_path, *map(str, path)])),
            "PYTHONUNBUFFERED": "1",  # It does not flush its warning about a skipped scenario.
        }

    def check_python(self, agent: Path, agent_variables: dict[str, str]) -> Versions:
        """Refuse a Python that cannot run the evaluator with this agent."""
        check_evaluator(self.checkout / EVALUATOR, must_start_server=not self.emulated)
        try:
            done = subprocess.run(
                self.command(launcher.CHECK, str(agent)),
                cwd=self.checkout,
                env={**os.environ, **self.variables(), **agent_variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_IMPORT_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"{self.python} hangs while importing the evaluator.") from None
        try:
            found = json.loads(done.stdout.splitlines()[-1])
            version, problem = tuple(found["python"]), found["problem"]
        except (IndexError, ValueError, KeyError, TypeError):
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[-1]
            raise InputError(
                f"{self.python} is no working Python 3 (status {done.returncode}). {said}".strip()
            ) from None
        name = "Python {}.{}".format(*version)
        parser = self.checkout / _ROUTE_PARSER
        if (
            version > _NEWEST_STOCK_PYTHON
            and parser.is_file()
            and b".getchildren(" in parser.read_bytes()
        ):
            raise InputError(
                f"{self.python} is {name}, but {parser} calls getchildren, which Python 3.9 "
                f"removed. Use Python 3.8: {_RECIPE}"
            )
        if problem:
            cure = _CURES.get(found["missing"], _RECIPE)
            raise InputError(
                f"{self.python} cannot import the evaluator and its agent: {problem}. {cure}"
            )
        if self.emulated and "exposed" in found:
            raise InputError(
                "CARLA's Traffic Manager would listen on every network interface, and cannot be "
                f"stopped from that here: {found['exposed']}. Run this command where there is no "
                "network but loopback, such as in a container with --network none."
            )
        return Versions(name, found["client"])
