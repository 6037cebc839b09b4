"""What holds for every page. Each area's own tests run its Python examples."""

import ast
import re
import subprocess
from importlib import import_module
from itertools import pairwise

import pytest
import yaml

from ipad_agent.training.recipe import read_recipe
from ipad_eval.jobs.learn.rounds import Curriculum
from ipad_eval.jobs.regress.suite import read_suite
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.io.yaml_files import read_yaml
from tests.conftest import ORACLES
from tests.manual.pages import (
    COMMANDS,
    PAGES,
    ROOT,
    blocks,
    flags,
    inline,
    ipad_commands,
    save_modules,
    tokens,
)

each_page = pytest.mark.parametrize("page", PAGES)

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
OWN_FILE = re.compile(r"(?<![\w/.])(?:benchmarks|examples|tests)/[\w/.-]*\w")
READER_BY_KEY = {
    "scenarios": read_suite,
    "navsim": read_suite,
    "model": read_recipe,
    "rounds": lambda path: read_yaml(path, Curriculum),
    "data_split": lambda path: read_split(str(path), path.parent),
}


def anchors(page):
    titles = [text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def targets(page):
    return [
        each.attrs.get("href") or each.attrs["src"] for each in inline(page, "link_open", "image")
    ]


@each_page
def test_links_lead_somewhere(page):
    for target in targets(page):
        if target.startswith("https://"):
            continue
        file, _, anchor = target.partition("#")
        path = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= set(targets("README.md"))


@each_page
def test_shell_examples_parse(page):
    for script in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for name, *arguments in ipad_commands("\n".join(blocks(page, "sh", ""))):
        COMMANDS[name].make_context(name, arguments)


@each_page
def test_commands_and_options_in_the_text_exist(page):
    known = {"--help", *(f"--{name}" for name in ORACLES)}.union(*map(flags, COMMANDS.values()))
    for script in (ROOT / "benchmarks").rglob("*.py"):
        known.update(
            re.findall(r'add_argument\(\s*"(--[\w-]+)', script.read_text(encoding="utf-8"))
        )
    for span in (each.content for each in inline(page, "code_inline")):
        if command := re.match(r"ipad ([a-z]+)", span):
            assert set(FLAG.findall(span)) <= flags(COMMANDS[command[1]]), span
        elif span.startswith("--"):
            assert set(FLAG.findall(span)) <= known, span


@pytest.mark.parametrize("page", [*PAGES, "Makefile"])
def test_the_files_that_are_named_exist(page):
    named = OWN_FILE.findall((ROOT / page).read_text(encoding="utf-8"))
    assert [name for name in named if not (ROOT / name).exists()] == []


@each_page
def test_python_examples_import_only_public_names(page):
    for source in blocks(page, "python"):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ipad_"):
                public = getattr(import_module(node.module), "__all__", ())
                assert {alias.name for alias in node.names} <= set(public), ast.unparse(node)


@each_page
def test_yaml_examples_are_files_that_the_product_reads(page, tmp_path):
    path = tmp_path / "example.yaml"
    save_modules(page, tmp_path)
    for text in blocks(page, "yaml"):
        path.write_text(text, encoding="utf-8")
        [telling] = yaml.safe_load(text).keys() & READER_BY_KEY.keys()
        READER_BY_KEY[telling](path)
