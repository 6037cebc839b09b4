"""Reads an evaluator's source for the changes, found in published forks, that would ruin a run."""

import ast
from pathlib import Path

from ipad_sim.core.errors import InputError

_CURE = "Give --bench2drive a checkout of Thinklab-SJTU/Bench2Drive; any agent runs with it."


def check_evaluator(path: Path, *, must_start_server: bool) -> None:
    """Refuse an evaluator that waits by its port's number, or starts no server where it has to."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path}: is not Python: {error}.") from None
    if line := _sleep_by_port(nodes):
        raise InputError(
            f"{path}, line {line}: this evaluator sleeps for a time that grows with its port's "
            f"number, as iPad's copy does. That would be minutes before each route. {_CURE}"
        )
    texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
    starts_server = any(isinstance(text, str) and "CarlaUE4" in text for text in texts)
    if must_start_server and _calls(nodes, "Client") and not starts_server:
        raise InputError(
            f"{path}: this evaluator starts no server, like LEAD's copy and Leaderboard 2.0's, so "
            f"it would wait for one for ever. {_CURE}"
        )


def _calls(nodes: list[ast.AST], name: str) -> list[ast.Call]:
    return [
        node
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name
    ]


def _sleep_by_port(nodes: list[ast.AST]) -> int | None:
    """The line of a `sleep` whose time is computed from `args.port`."""
    from_port: set[str] = set()

    def uses_port(expression: ast.AST) -> bool:
        return any(
            (isinstance(node, ast.Attribute) and node.attr == "port")
            or (isinstance(node, ast.Name) and node.id in from_port)
            for node in ast.walk(expression)
        )

    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    for assignment in sorted(assignments, key=lambda node: node.lineno):
        if uses_port(assignment.value):
            from_port.update(each.id for each in assignment.targets if isinstance(each, ast.Name))
    return next((call.lineno for call in _calls(nodes, "sleep") if uses_port(call)), None)
