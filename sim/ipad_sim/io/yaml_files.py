"""The one reader of YAML that users write: suites, recipes and NAVSIM filters.

Scalars reach the model as text, and the field's type decides what they mean. So the token
`0123e45` stays text and `1e-4` is a number. Only `null`, `~` and an empty value are None.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, Union, get_args

from _ruamel_yaml import CParser
from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import BaseResolver

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version, read_bytes

MAX_BYTES = 8 << 20
MAX_DEPTH = 20
MAX_PROBLEMS = 50_000
"""Of a validation. Listing more would take far more memory than the file does."""
FORMAT_VERSION_KEY = "format_version"
"""Optional at the top of any file, and not passed on to the model."""

_MAX_ERRORS_SHOWN = 5
_MAX_NAMES_SHOWN = 12
_VALUE_BYTES = 16
_ODD_SPACE = re.compile(rb"\t|\xc2\xa0")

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
    """Read a file as a pydantic model.

    A validator's ValueError is reported with its line. Validators find the file's folder, to
    resolve relative paths, in `info.context["folder"]`.
    """
    root, content = _load(path)
    if isinstance(content, dict):
        check_format_version(path, content.pop(FORMAT_VERSION_KEY, 1))
    try:
        return TypeAdapter(model).validate_python(content, context={"folder": path.parent})
    except ValidationError as error:
        if error.error_count() > MAX_PROBLEMS:
            raise InputError(f"{path}: has {error.error_count():,} wrong keys or values.") from None
        problems = [each for each in error.errors() if not _is_echo(each)]
        # A misspelt key also makes the right one missing, so it goes first.
        problems.sort(key=lambda problem: problem["type"] == "missing")
        lines = [f"{path}:{_describe(each, root, model)}" for each in problems[:_MAX_ERRORS_SHOWN]]
        raise InputError("\n".join(lines)) from None


def line_of(path: Path, location: _Location) -> int:
    """The line of a value in a file that has been read, or of its nearest parent that is there."""
    return _locate(_load(path)[0], location)[0]


class _Resolver(BaseResolver):
    """Gives a meaning to null and to the merge key alone."""

    def __init__(self, loader: YAML, **_: object) -> None:
        super().__init__(loader)


_Resolver.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("(~|null|Null|NULL|)$"), None)
_Resolver.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), None)


class _Composer(Composer):
    """Counts each alias as a copy: the library has no limit on what they expand to."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self._size, self._sizes = 0, dict[Node, int]()

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, node = self._size, super().compose_node(parent, index)
        own = _VALUE_BYTES + len(node.value)
        self._size = before + self._sizes.setdefault(node, self._size - before + own)
        if self._size > MAX_BYTES:
            cause = f"expanded, it is over the limit of {MAX_BYTES >> 20} MiB"
            raise MarkedYAMLError(problem=cause, problem_mark=node.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:  # The library's check misses mappings that have a merge key.
            if key.value in seen:
                cause = f"the key {key.value!r} is given twice"
                raise MarkedYAMLError(problem=cause, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def _load(path: Path) -> tuple[Node, Any]:
    """The root node, which knows the lines, and the values."""
    text, yaml = read_bytes(path, MAX_BYTES), YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.max_depth = _Resolver, MAX_DEPTH
    yaml.Composer = _Composer  # type: ignore[assignment]
    yaml.Parser = lambda loader: CParser(text)  # Without the C composer, which has no max_depth.
    try:
        roots = [root for root in yaml.compose_all(b"") if root.value != ""]
        if len(roots) == 1:
            return roots[0], yaml.constructor.construct_document(roots[0])
    except MaxDepthExceededError:
        raise InputError(f"{path}: is nested deeper than the limit of {MAX_DEPTH}.") from None
    except MarkedYAMLError as error:
        hint = " Use plain spaces, not tabs or no-break ones." * bool(_ODD_SPACE.search(text))
        line = error.problem_mark.line + 1
        raise InputError(f"{path}:{line}: is not valid YAML: {error.problem}.{hint}") from None
    except (YAMLError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not plain YAML. Save it as UTF-8. ({error})") from None
    raise InputError(f"{path}: {'holds several documents; keep one' if roots else 'is empty'}.")


def _locate(node: Node, location: _Location) -> tuple[int, str]:
    """A value's line and key. Pydantic also names the branches of unions, which are passed over."""
    line, name = 1, "the file"
    for part in location:
        if isinstance(node, MappingNode):
            for key, value in [pair for pair in node.value if pair[0].value == part][-1:]:
                node, line, name = value, key.start_mark.line + 1, key.value
        elif isinstance(part, int) and not isinstance(node, ScalarNode) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line + 1
    return line, name


def _is_echo(problem: Mapping[str, Any]) -> bool:
    """Pydantic also calls a list too short if it has too few items without its bad ones."""
    if problem["type"] != "too_short":
        return False
    return bool(len(problem["input"]) >= problem["ctx"]["min_length"])


def _describe(problem: Mapping[str, Any], root: Node, model: Any) -> str:
    line, name = _locate(root, problem["loc"])
    kind, given = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        key = problem["loc"][-1]
        cause = f"unknown key {key!r}. {suggest(key, _keys_at(model, problem['loc'][:-1]))}"
    elif kind == "missing":
        cause = f"{name} lacks {problem['loc'][-1]!r}."
    elif kind in ("enum", "literal_error") and isinstance(given, str):
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        cause = f"{name} cannot be {given!r}. {suggest(given, choices)}"
    elif kind == "value_error":
        cause = str(problem["ctx"]["error"])
    elif kind == "too_short":
        cause = f"{name} has {len(given)} items, and needs at least {problem['ctx']['min_length']}."
    elif kind == "model_type":
        cause = f"{name} should hold `key: value` lines."
    else:
        found = f", not {given[:60]!r}" if isinstance(given, str) else ""
        cause = f"{name}: {problem['msg'].replace('valid tuple', 'valid list')}{found}."
    return f"{line}: {cause}"


def _keys_at(annotation: Any, location: _Location) -> list[str]:
    """The keys that are valid at a location within a type."""
    if arguments := get_args(annotation):
        return [key for argument in arguments for key in _keys_at(argument, location)]
    known = getattr(annotation, "model_fields", {})
    fields = {field.alias or name: field.annotation for name, field in known.items()}
    for depth, part in enumerate(location):
        if isinstance(part, str) and part in fields:
            return _keys_at(fields[part], location[depth + 1 :])
    return list(fields)
