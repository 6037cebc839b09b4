"""A stored result is reused only if the planner would give it again."""

import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from ipad_eval.runner import planner_files
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError
from tests.runner.planner_job import ask, speeds, write_planner

pytestmark = pytest.mark.usefixtures("project")


def save(name, speed):
    """As a file that was there before the run."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, speed)
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(speed))
    else:
        path.write_text(f"SPEED = {speed}" if path.suffix == ".py" else str(speed))
    os.utime(path, (speed, speed))


# Names are put together, so that only watching the planner can tell what it reads.
READERS = {
    "w.json": {"top": "V = json.loads((HERE / ('w' + '.json')).read_text())"},
    "w.npy": {"init": "global V; V = np.load('w' + '.npy', mmap_mode='r+')"},
    "w.pkl": {"plan": "V = pickle.loads(Path('w' + '.pkl').read_bytes())"},
    "../far/helper.py": {
        "init": "global V; sys.path.append('../far'); V = __import__('helper').SPEED"
    },
    "late.dat": {"plan": "V = Path('late' + '.dat').read_text() if self.seed == 2 else 1"},
    "nets/unseen.rknn": {
        "plan": "V = subprocess.check_output(['cat', HERE / 'nets' / 'unseen.rknn'])"
    },
}


@pytest.mark.parametrize("name", READERS)
def test_a_change_to_any_file_that_the_planner_reads_is_a_new_planner(name):
    write_planner(**READERS[name], speed="V")
    save(name, 2)
    first = ask()
    before = first.planner_hash
    assert speeds(first)[2] == 2
    assert ask().planner_hash == ask(out="same").planner_hash == before
    save(name, 3)
    with pytest.raises(InputError, match=f"{Path(name).name} has changed"):
        ask()
    assert speeds(first)[2] == 2
    assert ask(out="other").planner_hash != before


def test_an_upgraded_library_is_a_new_planner(project, monkeypatch):
    def install(content):
        (site / "lib-1.dist-info/RECORD").write_text(f"some_lib.py,sha256={content},9\n")
        planner_files._installation_records.cache_clear()

    site = project.parent / "site-packages"
    (site / "lib-1.dist-info").mkdir(parents=True)
    (site / "some_lib.py").touch()
    sys.path.append(str(site))
    write_planner(top="import some_lib")
    install("a")
    ask(), ask()
    install("b")
    with pytest.raises(InputError, match="package some_lib has changed"):
        ask()


def test_logs_and_unread_files_do_not_count_and_one_item_is_checked(project):
    write_planner(
        plan="print(self.seed, file=open(self.log, 'a'))", init="self.log = arguments['log']"
    )
    Path("calls.txt").touch()
    before = ask("log=calls.txt").planner_hash
    Path("notes.json").write_text("{}")
    os.chdir(shutil.move(project, project.with_name("moved")))
    assert ask("log=calls.txt").planner_hash == before
    assert Path("calls.txt").read_text().split() == ["0", "1", "2", "0"]


def test_a_change_that_no_file_shows_is_caught_by_doing_an_item_again(monkeypatch):
    write_planner(speed="os.environ['SPEED']")
    monkeypatch.setenv("SPEED", "2")
    run = ask()
    run.forget(2)
    monkeypatch.setenv("SPEED", "3")
    with pytest.raises(InputError, match="plans differently on n0"):
        ask()
    monkeypatch.setenv("SPEED", "fast")
    with pytest.raises(InputError, match="as a check, and failed: The planner raised ValueError"):
        ask()
    assert speeds(run) == [2, 2, None]


@pytest.mark.parametrize("where", ["plan", "top"])
def test_a_noisy_planner_resumes(where):
    write_planner(**{where: "V = 1 + random.SystemRandom().random()"}, speed="V")
    run = ask()
    kept = speeds(run)[:2]
    run.forget(2)
    assert speeds(ask())[:2] == kept
    assert speeds(run)[2] > 1


def test_noise_does_not_hide_that_other_weights_are_read():
    newest = "V = float(max(HERE.glob('*.w')).read_text()) + random.SystemRandom().random()"
    write_planner(plan=newest, speed="V")
    save("1.w", 2)
    ask()
    save("2.w", 3)
    with pytest.raises(InputError, match=r"now reads 2\.w"):
        ask()


def test_code_that_is_edited_while_workers_start_stops_the_run():
    write_planner(speed=2)
    spec = PlannerSpec.resolve("trial:Trial")
    write_planner(speed=3)
    with pytest.raises(InputError, match=r"trial\.py: changed during the run"):
        ask(spec=spec)


def test_weights_that_change_between_items_stop_the_run():
    edit = "subprocess.run('echo 3 > w; touch -t 200001010000 w', shell=True)"
    write_planner(plan=f"V = Path('w').read_text()\n{edit} if self.seed == 1 else None", speed="V")
    save("w", 2)
    with pytest.raises(InputError, match="w: changed during the run"):
        ask()
    assert not Path("out/run/items/2.json").exists()


def test_a_file_that_the_planner_has_another_program_write_is_its_own():
    reply = "subprocess.run(f'echo {self.seed + 1} > reply', shell=True)"
    write_planner(plan=reply, speed="Path('reply').read_text()")
    assert speeds(ask()) == speeds(ask()) == [1, 2, 3]


def test_random_weights_are_the_same_on_every_worker():
    write_planner(init="self.speed = 1 + np.random.rand()", speed="self.speed")
    assert speeds(ask()) == speeds(ask(out="again"))
