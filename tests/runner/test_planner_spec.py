import pytest

from ipad_eval.runner.planners import PlannerSpec

FILES = {
    "own_planner/__init__.py": "",
    "own_planner/net.py": "def build():\n    import own_helper\n",
    "own_helper.py": "GAIN = 1\n",
    "unrelated.py": "",
    "weights.dat": "1",
    "model/config.yaml": "a: 1",
    "model/log.txt": "",
}


@pytest.mark.parametrize(
    ("edited", "counts"),
    [(name, name not in ("unrelated.py", "model/log.txt")) for name in FILES],
)
def test_a_planner_changes_with_its_source_and_the_files_that_it_names(
    tmp_path, monkeypatch, edited, counts
):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    named = ("own_planner.net:Net", ["weights=weights.dat", "folder=model"])
    before = PlannerSpec.resolve(*named).hash
    (tmp_path / edited).write_text(FILES[edited] + "# edited\n")
    assert (PlannerSpec.resolve(*named).hash != before) == counts


def test_arguments_count_but_their_order_does_not():
    def digest(*pairs):
        return PlannerSpec.resolve("examples.cruise:Cruise", pairs).hash

    assert digest("a=1", "b=x") == digest("b=x", "a=1") != digest("a=2", "b=x")
