"""The README and the pages under docs/, as Markdown tokens."""

import re
import shlex
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from typer.main import get_command

from ipad_eval.cli import app

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
COMMANDS = get_command(app).commands


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, *languages):
    """The fenced blocks in these languages."""
    return [
        each.content for each in tokens(page) if each.type == "fence" and each.info in languages
    ]


def inline(page, *kinds):
    """The tokens of these kinds within the text, such as `code_inline`."""
    return [child for each in tokens(page) for child in each.children or () if child.type in kinds]


def ipad_commands(script):
    """The words after `ipad` on each line of a shell script that starts with it."""
    lines = re.findall(r"^ipad .*", script.replace("\\\n", ""), re.MULTILINE)
    return [
        [word for word in shlex.split(line, comments=True) if word != "&"][1:] for line in lines
    ]


def flags(command):
    return {
        flag
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
        if flag.startswith("--")
    }


def save_modules(page, folder):
    """Write each Python or YAML example that begins with its file's name in a comment."""
    for source in blocks(page, "python", "yaml"):
        if name := re.match(r"# (\w+\.(py|yaml))\n", source):
            (folder / name[1]).write_text(source, encoding="utf-8")
