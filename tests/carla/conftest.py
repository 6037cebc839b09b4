import pytest

from tests.carla.bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setenv("STAND_IN_NOTES", str(bench.notes))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("SAVE_PATH", raising=False)
    return bench
