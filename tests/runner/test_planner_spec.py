import sys
from pathlib import Path

import pytest

from ipad_eval.runner.in_process import load_here
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError

FILES = {
    "own_planner/__init__.py": "",
    "own_planner/net.py": "from . import layers\ndef build():\n    import own_helper, far_helper\n",
    "own_planner/layers.py": "",
    "own_planner/plots.py": "",
    "own_helper.py": "GAIN = 1\n",
    "elsewhere/far_helper.py": "",
    "unrelated.py": "",
    "weights.onnx": "1",
    "second.pt": "2",
    "model/net.safetensors": "3",
    "model/log.txt": "",
}
UNUSED = ("unrelated.py", "model/log.txt", "own_planner/plots.py")


@pytest.mark.parametrize("edited", FILES)
def test_a_planner_changes_with_what_it_imports_and_the_weights_that_it_names(
    tmp_path, monkeypatch, edited
):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    named = ("own_planner.net:Net", ["weights=weights.onnx", "folder=model", 'more=["second.pt"]'])
    before = PlannerSpec.resolve(*named).hash
    (tmp_path / edited).write_text(FILES[edited] + "# edited\n")
    assert (PlannerSpec.resolve(*named).hash == before) == (edited in UNUSED)


def test_arguments_count_but_their_order_does_not():
    def digest(*pairs):
        return PlannerSpec.resolve("examples.cruise:Cruise", pairs).hash

    assert digest("a=1", "b=x") == digest("b=x", "a=1") != digest("a=2", "b=x")


def test_a_distant_node_gets_its_own_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.pt").touch()
    spec = PlannerSpec.resolve("some:Planner", ['nets={"a": ["a.pt", 2]}', "mode=fast"])
    pairs = spec.local_pairs(lambda path: Path("/copies", path.name))
    assert pairs == ['nets={"a": ["/copies/a.pt", 2]}', "mode=fast"]


def test_the_driver_checks_a_planner_with_a_cuda_graph_without_a_gpu():
    spec = PlannerSpec.resolve("default", ["cuda_graph=true"])
    assert load_here(spec, Execution(device="cuda")).history_s == (0.5,)
    with pytest.raises(InputError, match="needs --device cuda"):
        load_here(spec, Execution())


def test_a_checkpoint_takes_its_argument_and_may_not_change(tmp_path):
    (file := tmp_path / "model.safetensors").write_text("1")
    plain, fast = (PlannerSpec.resolve(str(file), pairs) for pairs in ([], ["cuda_graph=true"]))
    assert plain.hash != fast.hash
    assert fast.local_name(Path) == str(file)
    with pytest.raises(InputError, match="only the argument cuda_graph"):
        PlannerSpec.resolve(str(file), ["speed=1"]).load()
    file.write_text("2")
    with pytest.raises(InputError, match="changed during the run"):
        fast.load()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("raise SystemExit(0)", "could not be made: SystemExit"),
        ("cameras = FRONT", "cameras must be a tuple"),
        ("cameras = (FRONT, FRONT)", "different names"),
        ("history_s = 0.5", "history_s must be a tuple"),
        ("replan_period_s = float('nan')", "replan_period_s must be"),
        ("image_source = 'nuplan'", "one of real, carla, rendered"),
    ],
)
def test_a_planners_slips_are_named_before_it_runs(tmp_path, monkeypatch, line, message):
    source = f"from hasty_planners import *\nclass Slip(Hasty):\n    {line}\n"
    (tmp_path / "slipping_planner.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=message):
        PlannerSpec.resolve("slipping_planner:Slip").load()
    sys.modules.pop("slipping_planner", None)
