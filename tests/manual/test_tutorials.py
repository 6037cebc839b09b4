"""The tutorials print what they show. After a change that is meant, see `remake.py`."""

import re

import pytest

from tests.manual.tutorials import TUTORIALS, follow


def without_figures(text):
    return re.sub(r"\d+(\.\d+)?", "N", text)


@pytest.mark.parametrize("page", TUTORIALS)
def test_each_command_prints_what_is_shown(page, tmp_path):
    steps = follow(page, tmp_path, quickly=True)
    assert len(steps) >= 2
    for step in steps:
        seen = str if step.is_exact else without_figures
        assert seen(step.to_show) == seen(step.shown.content), "python -m tests.manual.remake"
