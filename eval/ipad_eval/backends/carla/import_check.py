"""Run by the evaluator's Python, 3.7 or later: can it import what the evaluator and agent need?

Only the evaluator's import statements are run, so that no simulator starts. The last line printed
is a JSON object.
"""

import ast
import importlib
import json
import sys
from pathlib import Path


def _check(evaluator: Path, agent: Path) -> None:
    sys.path[0] = str(evaluator.parent)
    module = ast.parse(evaluator.read_bytes())
    module.body = [node for node in module.body if isinstance(node, (ast.Import, ast.ImportFrom))]
    exec(compile(module, str(evaluator), "exec"), {})
    sys.path.insert(0, str(agent.parent))
    if not hasattr(importlib.import_module(agent.stem), "get_entry_point"):
        raise ImportError(f"{agent} has no get_entry_point, so it is no leaderboard agent")


if __name__ == "__main__":
    problem = missing = None
    try:
        _check(Path(sys.argv[1]), Path(sys.argv[2]))
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
    print()
    print(json.dumps({"python": sys.version_info[:2], "problem": problem, "missing": missing}))
