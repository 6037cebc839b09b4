import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import json_schema, read_suite
from ipad_scenarios import SUITES
from tests.runner.commands import ipad

GENERATED = "scenarios:\n- generate: ParkedObstacle\n"


def test_sweeps_and_seeds_multiply(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text(
        f"seeds: [3, 4]\n{GENERATED}  sweep: {{distance: [35, 40.5], sun_altitude_angle: [-10]}}\n"
        "- {generate: HardBreakRoute, seeds: [7], expect: Completes}"
    )
    expansion = expand(read_suite(path), path, None, tmp_path)
    near, far = (f"ParkedObstacle.1.distance_{m}.sun_altitude_angle_m10" for m in (35, 40.5))
    listed = [(trial.route.id, trial.seed) for trial in expansion.trials]
    assert listed == [(near, 3), (near, 4), (far, 3), (far, 4), ("HardBreakRoute.1", 7)]
    route = expansion.trials[2].route
    assert (route.scenarios[0].number("distance"), route.weather.sun_altitude_angle) == (40.5, -10)
    assert expansion.expectations[near] == ("succeeds",)
    assert expansion.expectations["HardBreakRoute.1"] == ("completes",)


def test_generated_routes_are_named_for_their_generator_seed(tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text(f"{GENERATED}- {{generate: ParkedObstacle, generator_seed: 5}}")
    names = list(expand(read_suite(path), path, None, tmp_path).expectations)
    assert names == ["ParkedObstacle.1", "ParkedObstacle.1.generator_seed_5"]


def test_routes_come_from_files_by_id_and_type(reference, tmp_path):
    routes, path = reference / "carla/routes/bench2drive220.xml", tmp_path / "suite.yaml"
    entries = [
        {"routes": str(routes), "ids": 24211},
        {"routes": str(routes), "types": ["Accident"]},
    ]
    path.write_text(json.dumps({"scenarios": entries}))
    trials = expand(read_suite(path), path, None, tmp_path).trials
    assert trials[0].route.id == "24211"
    assert [trial.route.scenarios[0].type for trial in trials[1:]] == ["Accident"] * 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{GENERATED}  expcet: completes", ":3: unknown key 'expcet'. Did you mean 'expect'?"),
        (
            f"{GENERATED}- generate: HardBrakeRoute",
            ":3: unknown scenario type 'HardBrakeRoute'. Did you mean 'HardBreakRoute'?",
        ),
        (
            f"{GENERATED}  expect:\n  - no colision",
            ":4: unknown expectation 'no colision'. Did you mean 'no collision'?",
        ),
        (
            f"{GENERATED}  sweep:\n    distanse: [1]",
            ":4: route ParkedObstacle.1 has no setting 'distanse'. Did you mean 'distance'?",
        ),
        (f"{GENERATED}  sweep: {{distance: [far]}}", ":3: distance takes numbers"),
        (f"{GENERATED}  town: Nowhere", ":3: There is no Nowhere.xodr"),
        (f"{GENERATED}  ids: [1]", ":3: the generator has no route '1'"),
        (
            f"{GENERATED}- generate: ParkedObstacle",
            ":3: route ParkedObstacle.1 is in the suite already",
        ),
        (f"{GENERATED}seeds: [1, 1]", ":3: a seed is listed twice"),
        (f"{GENERATED}  sweep: {{wetness: [500]}}", ":3: wetness runs from 0 to 100"),
        (f"{GENERATED}expect: [{'x,' * 21}]", ":3: there are more than the limit of 20 exp"),
        (f"{GENERATED}seeds: 10", ":3: list the seeds themselves"),
        ('scenarios:\n- routes: "a\\0.xml"', ":2: 'a\\x00.xml' is not a path"),
        ("scenarios:\n- routes: ~nobody_here/a.xml", ":2: There is no route file"),
        (f"{GENERATED}expect: score at least 101", "cannot be met"),
        (f"{GENERATED}navsim: {{split: navtest}}", "Use two suites"),
        ("scenarios:\n- routes: missing.xml", ":2: There is no route file"),
        ("navsim: {split: navtest}\nexpect: completes", "does not measure 'completes'"),
        ("title: Nothing\nscenarios: []", "the suite is empty"),
        ("", "is empty"),
    ],
)
def test_mistakes_get_their_line_and_cure(tmp_path, content, message):
    (tmp_path / "suite.yaml").write_text(content)
    done = ipad(
        "regress", tmp_path / "suite.yaml", "--planner", "expert", "--out", tmp_path / "out"
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_published_schema_is_current():
    assert json.loads((SUITES / "schema.json").read_text()) == json.loads(json_schema())


def test_the_schema_accepts_our_own_suites_and_no_misspelt_one():
    validator = jsonschema.Draft202012Validator(json.loads(json_schema()))
    for path in [*SUITES.glob("*.yaml"), Path(__file__).parents[2] / "examples/suite.yaml"]:
        validator.validate({"format_version": 1, **yaml.safe_load(path.read_bytes())})
    assert not validator.is_valid({"expect": "no colision"})


def test_a_users_route_file_is_not_replaced_by_generated_routes(tmp_path):
    (tmp_path / "suite.yaml").write_text(GENERATED)
    (tmp_path / "routes.xml").write_text("mine")
    done = ipad("regress", tmp_path / "suite.yaml", "--planner", "expert", "--out", tmp_path)
    assert (done.returncode, (tmp_path / "routes.xml").read_text()) == (2, "mine")
