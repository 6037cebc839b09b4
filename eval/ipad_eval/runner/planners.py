"""A planner as the user named it: what identifies it, and what a distant worker needs of it."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ipad_agent.loading import checkpoint_path, is_navsim_agent, load_planner, parse_arguments
from ipad_eval.runner.messages import summary
from ipad_eval.runner.planner_files import WEIGHTS, Digests
from ipad_eval.runner.planner_source import PlannerSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner, check_declarations
from ipad_sim.io.files import file_hash

_SETTINGS = {".toml", ".yaml", ".yml"}
"""A named folder with one of these or with weights is a model's, and is sent to a cluster."""


@dataclass(frozen=True)
class PlannerSpec:
    """A picklable way to make a planner. Build it with `resolve`.

    Attributes:
        name: `default`, a checkpoint's path, `module:Class` or a baseline.
        pairs: The `KEY=VALUE` arguments as typed.
        checkpoint: The file that `name` stands for, if any.
        sources: The module or package of a `module:Class` planner, and the neighbours it imports.
        named_paths: The existing files and model folders that arguments name, by the text typed.
        hash: Of the name, the arguments and `hashed`. A checkpoint's begins with its file's
            SHA-256. `Run.planner_hash` also covers what the planner read as it ran.
        hashed: The code and weights that are known without running it. Workers check them.
        named: Other files that its arguments or source name. They count as read, unless it is
            seen to write them.
        read: What it read when `load_here` made it.
    """

    name: str
    pairs: tuple[str, ...]
    checkpoint: Path | None
    sources: tuple[Path, ...]
    named_paths: Mapping[str, Path]
    hash: str
    hashed: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    named: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    read: Digests = field(default_factory=dict, kw_only=True, compare=False)

    @classmethod
    def resolve(cls, name: str, pairs: Iterable[str] | None = None) -> "PlannerSpec":
        """Find and hash a planner's files without running its code."""
        pairs = tuple(pairs or ())
        arguments = parse_arguments(pairs)
        checkpoint = checkpoint_path(name)
        if checkpoint is not None:
            if not checkpoint.is_file():
                raise InputError(f"{checkpoint}: there is no such checkpoint file.")
            digest = file_hash(checkpoint) + (f"+{digest_of(arguments)[:8]}" if arguments else "")
            return cls(name, pairs, checkpoint.absolute(), (), {}, digest)
        module, naming = name.partition(":")[0] if ":" in name else "", arguments
        if is_navsim_agent(name):  # Its code and its interpreter stay where they are installed.
            module, naming = "", {**arguments, "python": None}
        source = PlannerSource.find(module, [Path.cwd()])
        paths = {text: path for text in _texts(naming) if (path := _path_named(text))}
        named = [file for path in paths.values() for file in _files_at(path)]
        certain = [*source.modules, *(file for file in named if file.suffix in WEIGHTS)]
        hashed = {str(file): file_hash(file) for file in certain}
        likely = [file for file in (*named, *source.named_files) if str(file) not in hashed]
        return cls(
            name,
            pairs,
            None,
            tuple(source.folders),
            paths,
            digest_of([name, arguments, sorted(hashed.values())]),
            hashed=hashed,
            named={str(file): file_hash(file) for file in likely},
        )

    @property
    def is_class(self) -> bool:
        """Whether it is `module:Class`: code that may read and do anything."""
        return self.checkpoint is None and ":" in self.name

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

    def without(self, key: str) -> "PlannerSpec":
        """The same files and hash, with one argument left out."""
        return replace(self, pairs=tuple(p for p in self.pairs if p.partition("=")[0] != key))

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

    def import_module(self, local: Callable[[Path], Path]) -> ModuleType | None:
        """The module of a `module:Class` planner on that node. If None, `load` says why."""
        for source in self.sources:
            if (folder := str(local(source).parent)) not in sys.path:
                sys.path.insert(0 if local(source) != source else len(sys.path), folder)
        with _naming_the_planner(self.name), suppress(ImportError, SyntaxError):
            return import_module(self.name.partition(":")[0]) if self.sources else None
        return None

    def load(self, device: str = "cpu", local: Callable[[Path], Path] = Path) -> Planner:
        """Make the planner on that node, unwatched. Jobs use `Worker.load_planner`."""
        self.import_module(local)
        shipped = any(local(path) != path for path in self.named_paths.values())
        arguments = parse_arguments(self.local_pairs(local) if shipped else self.pairs)
        with _naming_the_planner(self.name):
            planner = load_planner(self.local_name(local), arguments=arguments, device=device)
        check_declarations(planner)
        return planner


@contextmanager
def _naming_the_planner(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # Its sys.exit(0) must not pass a gate.
        raise InputError(f"Planner {name} could not be made: {summary(error)}") from error


def digest_of(value: Any) -> str:
    """The SHA-256 of a JSON value."""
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


def _path_named(text: str) -> Path | None:
    """The file or the model's folder that an argument names."""
    with suppress(OSError, RuntimeError):  # Text that is no path: too long, or ~ with no such user.
        path = Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - keeps links
        if text and path.is_dir():
            return path if any(f.suffix in WEIGHTS | _SETTINGS for f in path.iterdir()) else None
        return path if path.is_file() else None
    return None


def _files_at(path: Path) -> list[Path]:
    """A file, or the weights at the top of a folder, whose other files may be a data set."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in WEIGHTS and file.is_file())
