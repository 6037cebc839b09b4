"""The one reader of YAML that users write: suites, recipes and NAVSIM filters.

Scalars reach the model as text, and the field's type decides what they mean. So the token
`0123e45` stays text and `1e-4` is a number. Only `null`, `~` and an empty value are None.
"""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_type_hints

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version

# The limits hold after aliases are expanded, too.
MAX_BYTES = 8 << 20
MAX_DEPTH = 20
MAX_VALUES = 500_000
MAX_PROBLEMS = 50_000
"""Of a validation. Listing more would take far more memory than the file does."""
FORMAT_VERSION_KEY = "format_version"
"""Optional at the top of any file, and not passed on to the model."""

_MAX_ERRORS_SHOWN = 5
_MAX_NAMES_SHOWN = 12
_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE_KEY = "<<"
_ODD_SPACES = (b"\t", "\N{NO-BREAK SPACE}".encode())
_ODD_SPACES_HINT = " The file has tabs or no-break spaces. Replace them with plain spaces."

_Model = TypeVar("_Model")
_Location = tuple[Union[str, int], ...]


class Document(BaseModel):
    """Base of the models that describe YAML files: unknown keys and NaN are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def at_most(limit: int, what: str) -> BeforeValidator:
    """Refuses a long list at once. Pydantic's `max_length` first tries every bad item."""

    def check(value: object) -> object:
        if isinstance(value, list) and len(value) > limit:
            raise ValueError(f"there are more than the limit of {limit:,} {what}.")
        return value

    return BeforeValidator(check)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a misspelt one, or else lists some."""
    by_lower = {option.lower(): option for option in valid}
    if close := difflib.get_close_matches(name.lower()[:100], by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    names = sorted(by_lower.values())
    more = ", ..." if len(names) > _MAX_NAMES_SHOWN else ""
    return f"Choose from: {', '.join(names[:_MAX_NAMES_SHOWN])}{more}."


def read_yaml(path: Path, model: type[_Model]) -> _Model:
    """Read a file as a pydantic model or dataclass.

    A validator's ValueError is reported with its line. Validators find the file's folder, to
    resolve relative paths, in `info.context["folder"]`.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES >> 20} MB.")
    tree = _Tree(path, content)
    if isinstance(tree.root, dict):
        check_format_version(path, tree.root.pop(FORMAT_VERSION_KEY, 1))
    try:
        return TypeAdapter(model).validate_python(tree.root, context={"folder": path.parent})
    except ValidationError as error:
        if error.error_count() > MAX_PROBLEMS:
            raise InputError(f"{path}: has {error.error_count():,} wrong keys or values.") from None
        # A misspelt key also makes the right one missing, so it goes first.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] == "missing")
        lines = [_describe(problem, tree, model) for problem in problems[:_MAX_ERRORS_SHOWN]]
        raise InputError("\n".join(lines)) from None


def line_of(path: Path, location: _Location) -> int:
    """The line of a value in a file that has been read, or of its nearest parent that is there."""
    lines = _Tree(path, path.read_bytes()).lines
    return next(lines[location[:n]] for n in range(len(location), -1, -1) if location[:n] in lines)


class _Node(NamedTuple):
    """A value, and what it amounts to with aliases expanded."""

    value: Any
    values: int
    characters: int
    depth: int


class _Tree:
    """A file's values and their lines, built from parser events so that limits apply early."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.lines: dict[_Location, int] = {(): 1}
        self._anchors: dict[str, _Node] = {}
        self._values = self._characters = 0
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        self._events: Iterator[Any] = yaml.parse(content, Loader=loader)
        try:
            documents = [
                self._node(next(self._events), ()).value
                for event in self._events
                if isinstance(event, yaml.DocumentStartEvent)
            ]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = _ODD_SPACES_HINT if any(space in content for space in _ODD_SPACES) else ""
            raise InputError(f"{path}:{line}: is not valid YAML: {error.problem}.{hint}") from None
        except yaml.YAMLError:
            raise InputError(f"{path}: is not plain UTF-8 text. Save it as UTF-8.") from None
        documents = [document for document in documents if document is not None]
        if len(documents) != 1:
            cause = "holds several YAML documents; keep one" if documents else "is empty"
            raise InputError(f"{path}: {cause}.")
        self.root = documents[0]

    def _refusal(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self.path}:{event.start_mark.line + 1}: {cause}.")

    def _node(self, event: Any, location: _Location) -> _Node:
        self.lines.setdefault(location, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, f"the alias *{event.anchor} has no anchor before it")
            node = self._anchors[event.anchor]
            self._spend(event, node.values, node.characters, len(location) + node.depth)
            return node
        values, characters = self._values, self._characters
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._spend(event, 1, len(event.value) if is_scalar else 0, len(location))
        value: Any
        if is_scalar:
            value, parts = None if not event.style and event.value in _NULLS else event.value, []
        elif isinstance(event, yaml.SequenceStartEvent):
            parts = [self._node(child, (*location, i)) for i, child in enumerate(self._children())]
            value = [part.value for part in parts]
        else:
            value, parts = self._mapping(location)
        depth = max((part.depth + 1 for part in parts), default=0)
        node = _Node(value, self._values - values, self._characters - characters, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _spend(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"is nested deeper than the limit of {MAX_DEPTH}")
        if self._values > MAX_VALUES:
            raise self._refusal(event, f"holds more than the limit of {MAX_VALUES:,} values")
        if self._characters > MAX_BYTES:
            raise self._refusal(event, f"its aliases make it larger than {MAX_BYTES >> 20} MB")

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, location: _Location) -> tuple[dict[str, Any], list[_Node]]:
        own: dict[str, _Node] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, "a key must be plain text")
            if key.value in own:
                raise self._refusal(key, f"the key {key.value!r} is given twice")
            self._characters += len(key.value)
            self.lines[(*location, key.value)] = line
            own[key.value] = node = self._node(next(self._events), (*location, key.value))
            if key.value == _MERGE_KEY:
                for other in reversed(node.value) if isinstance(node.value, list) else [node.value]:
                    if not isinstance(other, dict):
                        raise self._refusal(key, f"{_MERGE_KEY} takes a mapping or a list of them")
                    merged.update(other)
        merged.update({name: node.value for name, node in own.items() if name != _MERGE_KEY})
        return merged, list(own.values())


def _describe(problem: Mapping[str, Any], tree: _Tree, model: Any) -> str:
    # Pydantic's locations also name the branches of unions, which the file does not have.
    location: _Location = ()
    for part in problem["loc"]:
        if (*location, part) in tree.lines:
            location = (*location, part)
    kind, given = problem["type"], problem["input"]
    name = next((part for part in reversed(location) if isinstance(part, str)), "the file")
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        key = problem["loc"][-1]
        cause = f"unknown key {key!r}. {suggest(key, _keys_at(model, problem['loc'][:-1]))}"
    elif kind == "missing":
        cause = f"{name} lacks {problem['loc'][-1]!r}."
    elif kind in ("enum", "literal_error") and isinstance(given, str):
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        cause = f"{name} cannot be {given!r}. {suggest(given, choices)}"
    elif kind == "value_error":
        cause = str(problem["ctx"]["error"])
    elif kind in ("model_type", "dataclass_type"):
        cause = f"{name} should hold `key: value` lines."
    else:
        found = f", not {given[:60]!r}" if isinstance(given, str) else ""
        cause = f"{name}: {problem['msg'].replace('valid tuple', 'valid list')}{found}."
    return f"{tree.path}:{tree.lines[location]}: {cause}"


def _keys_at(annotation: Any, location: _Location) -> list[str]:
    """The keys that are valid at a location within a type."""
    if arguments := get_args(annotation):
        return [key for argument in arguments for key in _keys_at(argument, location)]
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {f.alias or name: f.annotation for name, f in annotation.model_fields.items()}
    elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        fields = dict(get_type_hints(annotation))
    else:
        return []
    for depth, part in enumerate(location):
        if isinstance(part, str) and part in fields:
            return _keys_at(fields[part], location[depth + 1 :])
    return list(fields)
