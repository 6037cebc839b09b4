"""docs/public.md is the promise. What fails here after a removal or a rename breaks users."""

import inspect
import re
from importlib import import_module
from pkgutil import resolve_name

import pytest

from tests.manual.pages import COMMANDS, ROOT

PACKAGES = ("ipad_sim", "ipad_agent", "ipad_eval", "ipad_scenarios")


def table(heading):
    """The rows under a first column's heading: the other cells, by the first name in the row."""
    text = (ROOT / "docs/public.md").read_text(encoding="utf-8")
    [body] = re.findall(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    rows = [line.split("|")[1:-1] for line in body.splitlines()]
    return {re.search(r"[\w.]+", first)[0]: cells for first, *cells in rows}


def names(cell):
    """The names in a cell, and those of the groups that it mentions."""
    groups = [table("Group")[name][0] for name in re.findall(r"\*(\w+)\*", cell)]
    return re.findall(r"`(.+?)`", " ".join([cell, *groups]))


def spellings(parameters):
    return [
        word if word.startswith("-") else word.upper()
        for each in parameters
        for word in (*each.opts, *each.secondary_opts)
    ]


def arguments(words):
    return [word for word in words if not word.startswith("-")]


def test_every_command_is_listed():
    assert table("Command").keys() == COMMANDS.keys()


@pytest.mark.parametrize("command", table("Command"))
def test_a_command_takes_what_is_listed(command):
    for cell, required in zip(table("Command")[command], (True, False), strict=True):
        found = spellings(each for each in COMMANDS[command].params if each.required == required)
        assert sorted(found) == sorted(names(cell))
        assert arguments(found) == arguments(names(cell))


def test_every_exported_name_is_listed():
    exported = {
        f"{package}.{name}"
        for package in (*PACKAGES, *table("Module"))
        for name in getattr(import_module(package), "__all__", ())
    }
    modules = "|".join([*table("Module"), *PACKAGES])
    listed = {re.match(rf"({modules})\.\w+", name)[0] for name in table("Call") | table("Class")}
    listed |= {f"{m}.{name}" for m, [cell] in table("Module").items() for name in names(cell)}
    assert listed == exported


@pytest.mark.parametrize("name", table("Call"))
def test_a_call_has_the_listed_parameters(name):
    found = inspect.signature(resolve_name(name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in found])
    literal = re.sub(r"<.*?>", "...", str(bare))
    assert [literal] == names(table("Call")[name][0])


@pytest.mark.parametrize("name", table("Class"))
def test_a_class_has_the_listed_attributes(name):
    kind = resolve_name(name)
    assert isinstance(kind, type)
    assert [each for each in names(table("Class")[name][0]) if not hasattr(kind, each)] == []
