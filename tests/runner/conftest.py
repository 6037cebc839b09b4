import sys

import pytest

from tests.runner.planner_job import forget_modules


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's working folder, whose modules are forgotten afterwards."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    forget_modules(tmp_path)
