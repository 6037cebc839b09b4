"""What a planner's source says that it uses, found without running it."""

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, all_suffixes
from importlib.util import find_spec
from pathlib import Path

from ipad_eval.runner.planner_files import is_standard, library_of


@dataclass
class PlannerSource:
    """A module and all that it imports, short of installed libraries.

    Attributes:
        folders: Its top-level package or module, and those beside it that it imports.
        modules: The files of the modules.
        named_files: Those that their texts name. A compiled library would open them unseen.
    """

    folders: list[Path] = field(default_factory=list)
    modules: list[Path] = field(default_factory=list)
    named_files: list[Path] = field(default_factory=list)

    @classmethod
    def find(cls, module: str, more_path: Sequence[Path]) -> "PlannerSource":
        """Empty if there is no such module. `more_path` is searched after `sys.path`."""
        own = module.partition(".")[0]
        places = {own: _places_of(own, more_path)}
        source, wanted = cls(list(places[own])), [module]
        homes = {place.parent for place in source.folders}
        for name in wanted:  # The list grows as imports are found.
            top = name.partition(".")[0]
            if top not in places:
                found = _places_of(top, more_path)
                places[top] = [
                    each for each in found if not (library_of(each) or is_standard(each))
                ]
                source.folders += [place for place in places[top] if place.parent in homes]
            for file, package in _files_of(name, places[top]):
                if file not in source.modules:
                    source.modules.append(file)
                    nodes = _nodes(file)
                    wanted += sorted(set(_imported(nodes, package)) - set(wanted))
                    source.named_files += _named_files(nodes, file)
        return source


def _places_of(top_level_name: str, more_path: Sequence[Path]) -> list[Path]:
    if not top_level_name.isidentifier() or top_level_name.startswith("__"):
        return []
    try:
        spec = find_spec(top_level_name) or PathFinder.find_spec(
            top_level_name, [*map(str, more_path)]
        )
    except ValueError:  # A module that was made by hand.
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin or ""] if spec.has_location else [])
    return [_absolute(place) for place in places]


def _files_of(name: str, places: list[Path]) -> Iterator[tuple[Path, list[str]]]:
    """The files that importing `name` runs, each with the parts of its package's name."""
    parts = name.split(".")
    for place in places:
        if place.is_file():
            yield place, []
            continue
        for depth in range(1, len(parts) + 1):
            path = place.joinpath(*parts[1:depth])
            if (path / "__init__.py").is_file():
                yield path / "__init__.py", parts[:depth]
            elif depth > 1:
                files = (path.with_name(path.name + suffix) for suffix in all_suffixes())
                yield from ((file, parts[: depth - 1]) for file in files if file.is_file())


def _nodes(file: Path) -> list[ast.AST]:
    with suppress(SyntaxError, ValueError):  # If the planner needs it, loading gives the message.
        return list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    return []


def _imported(nodes: list[ast.AST], package: list[str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names if base)


def _named_files(nodes: list[ast.AST], module: Path) -> list[Path]:
    """Texts are tried beside the module, in the working folder, and in the folders they name."""
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    texts = {text for text in constants if isinstance(text, str) and text and "\n" not in text}
    folders = {module.parent, Path.cwd()}
    # os.path copes with text that is too long for a path.
    folders |= {f / text for f in folders for text in texts if os.path.isdir(f / text)}  # noqa: PTH112
    paths = {_absolute(folder / text) for folder in folders for text in texts if "." in text}
    return sorted(p for p in paths if os.path.isfile(p) and not is_standard(p))  # noqa: PTH113


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - keeps links, as the audit events do
