"""Follow a tutorial: save its files, and run its commands up to the heading "Next"."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

import pytest
from markdown_it.token import Token

from tests.manual.pages import COMMANDS, PAGES, flags, ipad_commands, save_modules, tokens
from tests.runner.commands import ipad

TUTORIALS = [page for page in PAGES if page.startswith("docs/tutorials/")]
WINDOW_COLUMNS = 100


class Step(NamedTuple):
    """A command, the block that shows its output, and what it really printed."""

    words: list[str]
    shown: Token
    printed: str

    @property
    def is_exact(self):
        """The bundled model's scores and failures differ between machines and releases."""
        return not _drives_the_bundled_model(self.words)

    @property
    def to_show(self):
        """All that was printed, or of the bundled model's summary the title and the totals."""
        if self.is_exact:
            return self.printed
        return "\n\n".join(self.printed.split("\n\n")[:2]).rstrip() + "\n...\n"


def follow(page, folder, *, quickly=False):
    """Each command must exit with 0, or with the status that a comment `# exits N` gives.

    `quickly` has the bundled model drive only one route.
    """
    save_modules(page, folder)
    before_next = takewhile(lambda each: not each.content.startswith("Next:"), tokens(page))
    fences = [each for each in before_next if each.type == "fence"]
    steps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("COLUMNS", str(WINDOW_COLUMNS))
        patch.delenv("NUPLAN_MAPS_ROOT", raising=False)
        for script, shown in pairwise([*fences, None]):
            for words in ipad_commands(script.content) if script.info == "sh" else ():
                assert shown.info == "text", f"{page} shows no output for {words}"
                done = ipad(*words, *_added_options(words, quickly), on_terminal=True)
                status = re.search(r"# exits (\d)", script.content)
                assert done.returncode == (int(status[1]) if status else 0), done.stderr
                steps.append(Step(words, shown, done.stdout))
    return steps


def _added_options(words, quickly):
    options = ["--workers", 0] if "--workers" in flags(COMMANDS[words[0]]) else []
    if quickly and _drives_the_bundled_model(words):
        options += ["--routes-subset", "DynamicObjectCrossing.1"]
    return options


def _drives_the_bundled_model(words):
    return words[0] == "drive" and "--planner" not in words
