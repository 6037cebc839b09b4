"""The README's commands that need no outside data. The bundled gate drives the demo's routes."""

from tests.manual.pages import blocks, ipad_commands
from tests.runner.commands import ipad


def test_the_gate_passes_the_first_planner_and_fails_the_second(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = ipad_commands("\n".join(blocks("README.md", "sh")))
    gates = [words for words in commands if words[0] == "regress"]
    assert [ipad(*words, "--workers", 0, "--no-replays").returncode for words in gates] == [0, 1]
