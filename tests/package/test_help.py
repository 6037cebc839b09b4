"""Help is quick because it loads no job. Time itself would depend on the machine."""

import json
import subprocess
import sys

SHOW_ALL_HELP = """
import json, sys, typer

with_typer = sorted(sys.modules)
from ipad_eval.cli import app

with_commands = sorted(sys.modules)
commands = typer.main.get_command(app)
for words in [[], *([name] for name in commands.commands)]:
    assert commands([*words, "--help"], standalone_mode=False) == 0
print(json.dumps([with_typer, with_commands, sorted(sys.modules)]), file=sys.stderr)
"""


def test_the_command_line_imports_nothing_but_typer():
    done = subprocess.run(
        [sys.executable, "-c", SHOW_ALL_HELP], capture_output=True, text=True, check=True
    )
    assert "Drive routes in closed loop" in done.stdout
    with_typer, with_commands, after_help = (
        {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
        for modules in json.loads(done.stderr.splitlines()[-1])
    )
    assert with_commands - with_typer == {"ipad_eval"}
    assert not after_help & {"ipad_sim", "ipad_agent", "numpy", "torch", "ray"}
