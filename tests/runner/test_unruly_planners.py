"""What a planner can do to the process that it runs in, with `--workers 0`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ipad_sim.core.errors import InputError
from tests.runner.commands import ipad
from tests.runner.planner_job import ask, forget_modules, speeds, write_planner
from tests.runner.processes import wait_until, wait_until_gone

pytestmark = pytest.mark.usefixtures("project")

# The command's own oversight, around a job that needs no town.
COMMAND = """
import sys
from ipad_eval import cli
from ipad_eval.cli import oversight
from tests.runner.planner_job import ask, speeds

oversight._GRACE_S = 0.5
cli.app = lambda: sys.exit(1 if all(speeds(ask(planner_timeout_s=float(sys.argv[2])))) else 3)
cli.main()
"""


def start(timeout_s=600):
    """Its status is 1, as from a failed gate, if every item has a result."""
    return subprocess.Popen(
        [sys.executable, "-c", COMMAND, "regress", str(timeout_s)],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        text=True,
    )


HOLDS_THE_INTERPRETER = "import ctypes; ctypes.PyDLL(None).sleep(600)"
LINGERS = """
import atexit; atexit.register(os._exit, 0)
threading.Thread(target=time.sleep, args=[600]).start()
subprocess.Popen(["sleep", "600"])
"""


@pytest.mark.parametrize(
    ("code", "timeout_s", "status", "message"),
    [
        ({"plan": "os._exit(0)"}, 600, 3, "exited with status 0, while in the planner"),
        ({"top": "import ctypes; ctypes.CDLL(None)._exit(0)"}, 600, 2, "could not be made"),
        ({"plan": HOLDS_THE_INTERPRETER}, 1, 3, "no answer within 1 s"),
        ({"init": LINGERS}, 600, 1, ""),
    ],
)
def test_a_planner_cannot_choose_the_exit_status(code, timeout_s, status, message):
    write_planner(**code)
    command = start(timeout_s)
    _, errors = command.communicate(timeout=120)
    assert command.returncode == status
    assert message in errors


def test_a_debugger_has_the_terminal_and_all_the_time_it_wants():
    write_planner(plan="if not self.seed:\n    breakpoint()")
    command = start(timeout_s=2)
    said, errors = command.communicate("p time.sleep(3) or 6 * 7\nc\n", timeout=120)
    assert "(Pdb) 42" in said, errors
    assert command.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_ending_the_command_ends_its_work(number):
    write_planner(plan="Path('began').touch(); time.sleep(600)")
    with start() as command:
        wait_until(Path("began").exists)
        children = psutil.Process(command.pid).children()
        command.send_signal(number)
        wait_until_gone(children)
    assert command.returncode == -number


@pytest.mark.parametrize("child", ["sys.exit(5)", "pass"])
def test_a_forked_child_never_goes_on_as_a_worker(child):
    fork = f"if not os.fork():\n    {child}\nelse:\n    self.status = os.wait()[1] >> 8"
    write_planner(plan=fork + "\nself.status = getattr(self, 'status', 0)", speed="self.status + 1")
    assert speeds(ask()) == [1 if child == "pass" else 6] * 3


def test_a_planner_keeps_its_working_folder_to_itself(project):
    Path("model").mkdir()
    Path("model/speed").write_text("4")
    os.utime("model/speed", (0, 0))
    write_planner(init="os.chdir(HERE / 'model')", speed="Path('speed').read_text()")
    assert speeds(ask()) == [4] * 3
    assert Path.cwd() == project
    assert [path.name for path in Path("model").iterdir()] == ["speed"]


def test_a_hang_while_it_is_made_is_cut_short_on_the_driver():
    write_planner(init="time.sleep(600)")
    done = ipad("drive", "--planner", "trial:Trial", "--planner-timeout", 0.3, "--out", "out")
    assert done.returncode == 2
    assert "not made within 0.3 s" in done.stderr
    with pytest.raises(InputError, match=r"not made within 0\.3 s"):
        ask(planner_timeout_s=0.3)


def test_an_answer_after_a_swallowed_timeout_does_not_count():
    write_planner(plan="try:\n    time.sleep(600 * (self.seed == 1))\nexcept:\n    pass")
    assert speeds(ask(planner_timeout_s=0.3)) == [1, None, 1]


def test_any_exception_is_the_planners_and_its_escape_codes_are_dropped(capsys):
    text = r"'\x1b[31mred\x1b[0m\x1b]0;title\x07\r\x9b'"
    write_planner(plan=f"raise GeneratorExit({text})")
    assert next(ask().records()).problem.strip() == "The planner raised GeneratorExit: red"
    write_planner(init=f"raise ValueError({text})")
    forget_modules(Path.cwd())
    errors = capsys.readouterr().err
    errors += ipad("drive", "--planner", "trial:Trial", "--out", "other").stderr
    assert "ValueError: red" in errors
    assert errors.replace("\n", "").isprintable()
