"""A run's plugins: where their code is, what identifies it, and loading it on any node."""

import importlib
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

from ipad_eval.runner.contents import Unreadable, digest_of_contents
from ipad_eval.runner.planner_files import OUR_PACKAGES, digest_now
from ipad_eval.runner.planner_source import PlannerSource
from ipad_eval.runner.planners import PlannerSpec, digest_of
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash
from ipad_sim.plugins import installed_plugins, load_plugin, registered, unload_plugin


def locate(word: str, folder: Path) -> str:
    """`[FOLDER/]module[.py]` as `/FOLDER/module`, or as `module` if that is on Python's path.

    It is looked for from `folder`, and then from the working folder.
    """
    place, module = os.path.split(os.path.expanduser(word.rstrip("/")))  # noqa: PTH111
    module = module.removesuffix(".py")
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{word[:80]!r} cannot be a plugin. Name a module, such as my_scenarios.")
    importlib.invalidate_caches()
    top = module.partition(".")[0]
    for home in ((folder / place).resolve(), Path(place).resolve()):
        spec = PathFinder.find_spec(top, [str(home)])
        # Any folder passes for a package, so one with no __init__.py must hold the module.
        if spec and (spec.origin or top != module):
            return str(home / module)
    if place or not PlannerSource.find(module, []).modules:
        raise InputError(
            f"There is no plugin {word}: no {top}.py in {(folder / place).resolve()}, and none in "
            "the working folder or on Python's path."
        )
    return module


@dataclass(frozen=True)
class Plugins:
    """Picklable. Make it with `load`.

    Attributes:
        named: As `locate` gives them.
        modules: Theirs, and those of installed entry points.
        sources: Their top-level modules or packages, and the neighbours that they import.
        code: The digests of those modules' files, by path.
        data: Likewise, of the files that their source names.
    """

    named: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()
    code: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, words: Iterable[str] = (), folder: Path = Path()) -> "Plugins":
        """Find, hash and import them, in place of those that this process loaded before."""
        named = tuple(dict.fromkeys(locate(word, folder) for word in words))
        if _present.plugins is None or _present.plugins.named != named:
            _present.unload()
        paths = [Path(each) for each in (*installed_plugins(), *named)]
        found = [_source_of(path) for path in paths]
        plugins = cls(
            named,
            tuple(path.name for path in paths),
            tuple(dict.fromkeys(folder for source in found for folder in source.folders)),
            {str(file): file_hash(file) for source in found for file in source.modules},
            {str(file): file_hash(file) for source in found for file in source.named_files},
        )
        plugins.load_on_node()
        return plugins

    @property
    def identity(self) -> dict[str, str]:
        digests = sorted([*self.code.values(), *self.data.values()])
        found = {"plugin code": digest_of([self.modules, digests])} if self.modules else {}
        # A notebook or a script may register its own, which are in no plugin's file.
        for name, entry, function in registered():
            is_ours = function.__module__.partition(".")[0] in OUR_PACKAGES
            if not is_ours and _file_of(function.__module__) not in self.code:
                try:
                    found[f"the code of {name!r}"] = digest_of_contents([entry, function])
                except Unreadable as error:
                    found[f"{name!r}, which uses a {error}"] = secrets.token_hex()
        return found

    @property
    def options(self) -> list[str]:
        """The words that name them on a command line."""
        return [word for each in self.named for word in ("--plugin", each)]

    def check_apart_from(self, planner: PlannerSpec) -> None:
        """A planner found only through a plugin's folder would be neither hashed nor sent."""
        top = planner.name.partition(":")[0].partition(".")[0]
        folders = [str(source.parent) for source in self.sources]
        if planner.is_class and not planner.sources and PathFinder.find_spec(top, folders):
            raise InputError(
                f"Planner {planner.name}: its module is beside a plugin, where planners are not "
                "looked for. Run from that folder, or add it to PYTHONPATH."
            )

    def load_on_node(self, local: Callable[[Path], Path] = Path) -> None:
        """Import them where `local` maps each of `sources` to its copy."""
        files = {local(Path(name)): digest for name, digest in self.code.items()}
        for file, digest in files.items():
            if digest_now(str(file)) != digest:
                raise InputError(f"{file}: changed during the run. Run from a copy of the plugin.")
        if _present.plugins == self:
            return
        _present.unload()
        for source in self.sources:
            if (folder := str(local(source).parent)) not in sys.path:
                sys.path.insert(0 if local(source) != source else len(sys.path), folder)
                _present.undo.callback(_leave_path, folder)
        _present.undo.callback(_unload_files, set(files), set(sys.modules))
        for module in self.modules:
            load_plugin(module)
        _present.plugins = self


@dataclass
class _Present:
    """What this process has loaded. One suite's plugins must not serve, or clash with, the next."""

    plugins: Plugins | None = None
    undo: ExitStack = field(default_factory=ExitStack)

    def unload(self) -> None:
        self.undo.close()
        self.plugins = None


_present = _Present()


def _source_of(path: Path) -> PlannerSource:
    if not path.is_absolute():
        return PlannerSource.find(path.name, [])
    source = PlannerSource.find(path.name, [path.parent])
    if not any(place.resolve().parent == path.parent for place in source.folders):
        raise InputError(f"Plugin {path}: Python has another module of that name. Rename yours.")
    return source


def _file_of(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")


def _leave_path(folder: str) -> None:
    sys.path[:] = [each for each in sys.path if each != folder]


def _unload_files(files: set[Path], already_imported: set[str]) -> None:
    for name in sys.modules.keys() - already_imported:
        if Path(_file_of(name)) in files:
            unload_plugin(name)
