"""A run's folder: what was asked for, and each item's record as it arrives.

`run/items/N.json` holds the record of the manifest's item N, so that no name from a user's file
becomes a path. The top of the folder is left to the job: Bench2Drive's tools read every JSON there.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ipad_eval.runner.job import Attempt, Failure, Fault
from ipad_eval.runner.planner_files import PACKAGE
from ipad_sim.core.errors import InputError, RunStopped
from ipad_sim.io.files import check_format_version, write_bytes, write_text
from ipad_sim.io.locks import locked

FORMAT_VERSION = 2
MANIFEST = "run/manifest.json"

_ITEMS = "run/items"
_PLANNER_FILES = "run/planner"
_MANIFEST_FIELDS = {"kind": str, "identity": dict, "details": dict, "ids": list}
_MAX_NAME_LENGTH = 80


def file_stem(name: str) -> str:
    """A safe file name for any text: the text itself if it is one, and never another text's."""
    stem = re.sub(r"^[.-]|[^A-Za-z0-9_.-]", "_", name)[:_MAX_NAME_LENGTH]
    if stem and stem == name:
        return stem
    return f"{stem}+{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Record:
    """What is known of an item.

    Attributes:
        result: The job's result, or None if no attempt has given one.
        failures: Every failed attempt, in order and across resumes.
        files: The item's files, relative to the run's folder.
        plans: A digest of the planner's answers, if it is a `module:Class`.
    """

    id: str
    result: dict[str, Any] | None = None
    failures: tuple[Failure, ...] = ()
    files: tuple[str, ...] = ()
    plans: str = ""

    @property
    def problem(self) -> str:
        """Why there is no result, in a sentence; empty if there is one."""
        if self.result is not None:
            return ""
        return self.failures[-1].message if self.failures else "It has not been run."


@dataclass(frozen=True)
class Run:
    """A run's folder.

    Attributes:
        kind: The command that made it.
        identity: Everything that decides the results, under names that messages can use.
        details: What reports need besides, such as the command line. The latest start's.
        ids: The items in the order that they were given. Totals are over these.
    """

    folder: Path
    kind: str
    identity: Mapping[str, Any]
    details: Mapping[str, Any]
    ids: Sequence[str]

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Open a stored run, finished or not."""
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: holds no run: there is no {MANIFEST}.")
        damaged = InputError(f"{path}: is damaged, or is not a run's manifest.")
        try:
            manifest = json.loads(path.read_bytes())
            stored_version = manifest["format_version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise damaged from None
        check_format_version(path, stored_version, newest=FORMAT_VERSION)
        if not all(isinstance(manifest.get(key), kind) for key, kind in _MANIFEST_FIELDS.items()):
            raise damaged
        return cls(folder, **{key: manifest[key] for key in _MANIFEST_FIELDS})

    @property
    def planner_hash(self) -> Any:
        """The identity's `planner`, which is text or None, joined with all that it read."""
        files = self.planner_files().items()
        read = {digest for name, digest in files if digest and not name.startswith(PACKAGE)}
        if not read:
            return self.identity.get("planner")
        return hashlib.sha256(
            _to_json([self.identity.get("planner"), *sorted(read)]).encode()
        ).hexdigest()

    @property
    def has_records(self) -> bool:
        return _has_records(self.folder)

    def planner_files(self) -> dict[str, str | None]:
        """What the planner read for the stored results. See the module `planner_files`."""
        files: dict[str, str | None] = {}
        for path in (self.folder / _PLANNER_FILES).glob("*.json"):
            try:
                part = dict(json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                raise InputError(f"{path}: is damaged. Choose another --out.") from None
            files.update(
                {name: files.get(name, digest) and digest for name, digest in part.items()}
            )
        return files

    def add_planner_files(self, files: Mapping[str, str | None]) -> None:
        """Each batch has a file of its own, so that a planner may read many."""
        text = _to_json(files)
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        write_text(self.folder / _PLANNER_FILES / f"{name}.json", text)

    def record(self, index: int) -> Record:
        """One item's record. If it is missing or damaged, the item has not been run."""
        try:
            stored = json.loads(self._record_path(index).read_bytes())
            failures = tuple(
                Failure(**{**failure, "fault": Fault(failure["fault"])})
                for failure in stored["failures"]
            )
            if stored["id"] == self.ids[index] and isinstance(stored["result"], dict | None):
                files, plans = tuple(stored["files"]), stored.get("plans", "")
                return Record(stored["id"], stored["result"], failures, files, plans)
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            pass
        return Record(self.ids[index])

    def records(self) -> Iterator[Record]:
        """Every item's record in the manifest's order, read one at a time."""
        return map(self.record, range(len(self.ids)))

    def is_done(self, record: Record, wanted: Sequence[str] = ()) -> bool:
        """Whether an item has its result, its files, and any others that are wanted."""
        return record.result is not None and all(
            (self.folder / name).is_file() for name in (*record.files, *wanted)
        )

    def add(self, index: int, attempt: Attempt) -> None:
        """Store an attempt. The record is written last, so it never names a missing file."""
        record, answer = self.record(index), attempt.answer
        if attempt.item_id != record.id:
            raise ValueError(f"An answer for {attempt.item_id} is not one for {record.id}.")
        if isinstance(answer, Failure):
            record = replace(record, failures=(*record.failures, answer))
        else:
            for name, content in answer.files.items():
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    raise ValueError(f"{name!r} would leave the run's folder; use file_stem.")
                write_bytes(self.folder / name, content)
            result, files = dict(answer.result), tuple(answer.files)
            record = replace(record, result=result, files=files, plans=attempt.plans)
        stored = {**vars(record), "failures": [vars(failure) for failure in record.failures]}
        write_text(self._record_path(index), _to_json(stored))

    def extended(self, ids: Iterable[str]) -> "Run":
        """The run with any of these items that it lacks, after its own."""
        run = replace(self, ids=list(dict.fromkeys([*self.ids, *ids])))
        if len(run.ids) > len(self.ids):
            run.write_manifest()
        return run

    def write_manifest(self) -> None:
        fields = {key: getattr(self, key) for key in _MANIFEST_FIELDS}
        manifest = {"format_version": FORMAT_VERSION, **fields}
        write_text(self.folder / MANIFEST, _to_json(manifest, indent=1))

    def forget(self, index: int) -> None:
        """Make an item count as not run."""
        self._record_path(index).unlink(missing_ok=True)

    def _record_path(self, index: int) -> Path:
        return self.folder / _ITEMS / f"{index}.json"


@contextmanager
def open_run(
    folder: Path,
    kind: str,
    identity: Mapping[str, Any],
    details: Mapping[str, Any],
    ids: list[str] | None,
) -> Iterator[Run]:
    """Begin or resume a run, and keep other processes out of its folder.

    Without `ids`, the run has those that it had, and `Run.extended` adds more.
    """
    identity = json.loads(_to_json({"version of ipad-drive": version("ipad-drive"), **identity}))
    run = Run(folder, kind, identity, json.loads(_to_json(details)), ids or [])
    with locked(folder):
        try:
            if _has_records(folder):
                stored = Run.read(folder)
                run = replace(run, ids=stored.ids) if ids is None else run
                _refuse_changes(stored, run)
            else:
                shutil.rmtree(folder / _PLANNER_FILES, ignore_errors=True)
            run.write_manifest()
            yield run
        except RunStopped:
            raise
        except OSError as error:
            cure = "Once that is cured, the same command resumes it."
            raise RunStopped(f"{folder}: the run stopped: {error}. {cure}") from error


def _has_records(folder: Path) -> bool:
    return any((folder / _ITEMS).glob("*.json"))


def _refuse_changes(stored: Run, wanted: Run) -> None:
    names = {**stored.identity, **wanted.identity}
    changed = [name for name in names if stored.identity.get(name) != wanted.identity.get(name)]
    if stored.kind != wanted.kind:
        cause = f"a run of `ipad {stored.kind}`"
    elif changed:
        cause = f"a run that differs in: {', '.join(changed)}"
    elif stored.ids != wanted.ids:
        cause = "a run of other items"
    else:
        return
    raise cannot_resume(stored.folder, cause)


def cannot_resume(folder: Path, holds: str) -> InputError:
    return InputError(
        f"{folder}: holds {holds}. Results are never mixed: choose another --out, or delete the "
        "folder."
    )


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=lambda array: array.tolist())
