"""The golden data set, and data roots that tests may damage."""

from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from ipad_eval.cli import main
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.splits import read_split
from tests.navsim.navsim_data import SPLIT, make_root, read_log


@pytest.fixture(scope="module", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPAD_CACHE", str(tmp_path_factory.getbasetemp() / "navsim-cache"))
        for name in ("OPENSCENE_DATA_ROOT", "NUPLAN_MAPS_ROOT", "NAVSIM_DEVKIT_ROOT"):
            patch.delenv(name, raising=False)
        patch.syspath_prepend(Path(__file__).parent)
        yield


@pytest.fixture(scope="module")
def golden(reference):
    return reference / "navsim"


@pytest.fixture(scope="module")
def dataset(golden):
    return Dataset.at(golden)


@pytest.fixture(scope="module")
def moments(dataset, golden):
    return dataset.select(read_split("golden", golden)).moments


@pytest.fixture
def run(monkeypatch, capsys):
    """`run(*arguments)` is the command in this process: its exit status and its output."""

    def invoke(command, *arguments):
        monkeypatch.setattr("sys.argv", ["ipad", command, "--workers", "0", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return invoke


@pytest.fixture
def root(tmp_path, golden, moments):
    """A data root of three Boston logs with a scene each, whose split names their tokens."""
    tokens = ["3d7d907ee8b5a976", "cd57450d134d690b", "7ab0f9931d5f9274"]
    chosen = [moment for moment in moments if moment.token in tokens]
    logs = {m.log.path.stem: read_log(m.log.path)[m.frame - 3 :][:14] for m in chosen}
    return make_root(tmp_path / "données 1", golden, logs, log_names=list(logs), tokens=tokens)


@pytest.fixture
def scenes(root):
    return Dataset.at(root).select(read_split(SPLIT, root)).moments


@pytest.fixture
def score(run, root, tmp_path):
    """`score(*arguments)` scores the scenes of `root` into `tmp_path / "out"`."""
    return partial(run, "score", "--data", root, "--split", SPLIT, "--out", tmp_path / "out")


@pytest.fixture
def given():
    """The observations that `navsim_planners:Straight` has been given."""
    return import_module("navsim_planners").SEEN
