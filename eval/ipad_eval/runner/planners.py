"""A planner as the user named it: what identifies it, and what a distant worker needs of it."""

import ast
import hashlib
import json
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ipad_agent.loading import checkpoint_path, load_planner, parse_arguments
from ipad_eval.runner.shipping import files_under
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner, check_declarations
from ipad_sim.io.files import file_hash

_MODEL_SUFFIXES = {
    ".bin",
    ".ckpt",
    ".onnx",
    ".pt",
    ".pth",
    ".safetensors",
    ".toml",
    ".yaml",
    ".yml",
}
_SOURCE_SUFFIXES = {".py", ".so", *_MODEL_SUFFIXES}


@dataclass(frozen=True)
class PlannerSpec:
    """A picklable way to make a planner. Build it with `resolve`.

    Attributes:
        name: `default`, a checkpoint's path, `module:Class` or a baseline.
        pairs: The `KEY=VALUE` arguments as typed.
        checkpoint: The file that `name` stands for, if any.
        sources: The module or package of a `module:Class` planner, and the neighbours it imports.
        named_paths: The existing files and model folders that arguments name, by the text typed.
        hash: Changes with any of these. A checkpoint's begins with its file's SHA-256.
    """

    name: str
    pairs: tuple[str, ...]
    checkpoint: Path | None
    sources: tuple[Path, ...]
    named_paths: Mapping[str, Path]
    hash: str

    @classmethod
    def resolve(cls, name: str, pairs: Iterable[str] | None = None) -> "PlannerSpec":
        """Find and hash a planner's files without running its code."""
        pairs = tuple(pairs or ())
        arguments = parse_arguments(pairs)
        checkpoint = checkpoint_path(name)
        if checkpoint is not None:
            if not checkpoint.is_file():
                raise InputError(f"{checkpoint}: there is no such checkpoint file.")
            digest = file_hash(checkpoint) + (f"+{_digest(arguments)[:8]}" if arguments else "")
            return cls(name, pairs, checkpoint.absolute(), (), {}, digest)
        sources = _find_sources(name.partition(":")[0].partition(".")[0]) if ":" in name else []
        named = {text: files for text in _texts(arguments) if (files := _files_named(text))}
        hashes = {
            file.relative_to(source.parent).as_posix(): file_hash(file)
            for source in sources
            for file in files_under(source)
            if file.suffix in _SOURCE_SUFFIXES
        }
        contents = {text: [file_hash(file) for file in files] for text, files in named.items()}
        paths = {text: Path(text).expanduser().absolute() for text in named}
        digest = _digest([name, arguments, hashes, contents])
        return cls(name, pairs, None, tuple(sources), paths, digest)

    @property
    def label(self) -> str:
        """The planner in a title."""
        return " ".join([self.name, *self.pairs])

    @property
    def options(self) -> list[str]:
        """The words that name it on a command line."""
        words = ["--planner", self.name]
        return words + [word for pair in self.pairs for word in ("--planner-arg", pair)]

    @property
    def inputs(self) -> list[Path]:
        """For `Job.inputs`."""
        checkpoints = [self.checkpoint] if self.checkpoint else []
        return [*checkpoints, *self.sources, *self.named_paths.values()]

    def local_name(self, local: Callable[[Path], Path]) -> str:
        """`name` on a node where `local` maps each of `inputs` to its copy."""
        if self.checkpoint is None:
            return self.name
        if not self.hash.startswith(file_hash(local(self.checkpoint))):
            raise InputError(f"{self.checkpoint}: changed during the run. Use a copy of it.")
        return str(local(self.checkpoint))

    def local_pairs(self, local: Callable[[Path], Path]) -> list[str]:
        """`pairs` on that node, with absolute paths."""
        paths = {text: str(local(path)) for text, path in self.named_paths.items()}
        arguments = parse_arguments(self.pairs)
        return [
            pair if value == arguments[key] else f"{key}={json.dumps(value)}"
            for pair, (key, value) in zip(
                self.pairs, _replaced(arguments, paths).items(), strict=True
            )
        ]

    def load(self, device: str = "cpu", local: Callable[[Path], Path] = Path) -> Planner:
        """Make the planner on that node."""
        for source in self.sources:
            if (folder := str(local(source).parent)) not in sys.path:
                sys.path.insert(0 if local(source) != source else len(sys.path), folder)
        shipped = any(local(path) != path for path in self.named_paths.values())
        arguments = parse_arguments(self.local_pairs(local) if shipped else self.pairs)
        try:
            planner = load_planner(self.local_name(local), arguments=arguments, device=device)
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # Its sys.exit(0) must not pass a gate.
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"Planner {self.name} could not be made: {cause}") from error
        check_declarations(planner)
        return planner


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _texts(value: Any) -> Iterator[str]:
    """Every text among a JSON value's values."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _replaced(value: Any, texts: Mapping[str, str]) -> Any:
    """A JSON value with some of its texts replaced."""
    if isinstance(value, dict):
        return {key: _replaced(part, texts) for key, part in value.items()}
    if isinstance(value, list):
        return [_replaced(part, texts) for part in value]
    return texts.get(value, value)


def _files_named(text: str) -> list[Path]:
    """The file that an argument names, or the weights and settings at the top of its folder.

    A folder's other files are left out, since it may hold a data set or the planner's own logs.
    """
    if not text:
        return []
    try:
        path = Path(text).expanduser()
        if path.is_dir():
            return sorted(f for f in path.iterdir() if f.suffix in _MODEL_SUFFIXES and f.is_file())
        return [path] if path.is_file() else []
    except (OSError, RuntimeError):  # Text that is no path: too long, or ~ with no such user.
        return []


def _find_sources(top_level_name: str) -> list[Path]:
    """A module or package, and outside site-packages also the neighbours that it imports."""
    if not top_level_name.isidentifier() or top_level_name.startswith("__"):
        return []
    spec = find_spec(top_level_name) or PathFinder.find_spec(top_level_name, [str(Path.cwd())])
    if spec is None:
        return []  # Loading it gives the message.
    places = spec.submodule_search_locations or ([spec.origin or ""] if spec.has_location else [])
    sources = [Path(place).absolute() for place in places]
    libraries = {Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib")}
    for source in sources:  # The list grows as neighbours are found.
        if source.parent not in libraries:
            for name in sorted(_imported_names(source)):
                for neighbour in (source.parent / f"{name}.py", source.parent / name):
                    if neighbour not in sources and _is_source(neighbour):
                        sources.append(neighbour)
    return sources


def _is_source(path: Path) -> bool:
    return path.is_file() if path.suffix else any(path.glob("*.py"))


def _imported_names(source: Path) -> set[str]:
    names: set[str] = set()
    for file in files_under(source):
        try:
            nodes = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ()
        except (SyntaxError, ValueError):
            continue  # If the planner needs this file, loading it gives the message.
        for node in nodes:
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}
