import errno
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipad_eval.runner.dispatch import MAX_ATTEMPTS
from ipad_eval.runner.job import Fault
from ipad_eval.runner.store import Run, file_stem, open_run
from ipad_sim.core.errors import InputError, RunStopped
from tests.runner.toy_job import ITEMS, RESULTS, Squares, run, started

ROOT = Path(__file__).parents[2]


def results(records):
    return [record.result for record in records]


def test_long_items_start_first_and_records_keep_their_order(tmp_path):
    records = run(Squares(tmp_path), tmp_path / "out", ITEMS[::-1], workers=0)
    assert started(tmp_path) == [item.id for item in ITEMS]
    assert results(records) == RESULTS[::-1]
    assert (tmp_path / "out/files/n4").read_bytes() == b"xxxx"


def test_resuming_a_moved_run_redoes_only_what_is_missing_or_damaged(tmp_path):
    run(Squares(tmp_path), tmp_path / "old", workers=0)
    out = shutil.move(tmp_path / "old", tmp_path / "new")
    (out / "run/items/1.json").write_text('{"id": "n1", "res')
    (out / "run/items/2.json").write_text('{"id": "n2", "result": 4, "failures": [], "files": []}')
    (out / "files/n4").unlink()
    assert results(run(Squares(tmp_path), out, workers=0)) == RESULTS
    assert started(tmp_path)[len(ITEMS) :] == ["n1", "n2", "n4"]


def test_a_changed_run_is_refused(tmp_path):
    job, out = Squares(tmp_path), tmp_path / "out"
    run(job, out, identity={"seed": 0, "planner": "a"}, workers=0)
    with pytest.raises(InputError, match=r"differs in: seed\."):
        run(job, out, identity={"seed": 1, "planner": "a"}, workers=0)
    with pytest.raises(InputError, match="other items"):
        run(job, out, ITEMS[:2], identity={"seed": 0, "planner": "a"}, workers=0)
    assert results(Run.read(out).records()) == RESULTS


def test_a_second_run_in_the_folder_is_refused(tmp_path):
    with open_run(tmp_path, "toy", {}, {}, ["a"]), pytest.raises(InputError, match="another run"):
        run(Squares(tmp_path), tmp_path, workers=0)


@pytest.mark.parametrize(("items", "message"), [([], "nothing"), (ITEMS[:1] * 2, "'n0' is listed")])
def test_empty_and_repeated_items_are_refused(tmp_path, items, message):
    with pytest.raises(InputError, match=message):
        run(Squares(tmp_path), tmp_path, items, workers=0)


def test_faults_are_told_apart_and_hangs_are_cut_short(tmp_path, capsys):
    tricks = {"n0": "planner_hangs", "n1": "planner_raises", "n2": "bad_input", "n3": "stall"}
    items = [replace(item, deadline_s=0.2) if item.id == "n3" else item for item in ITEMS]
    out = tmp_path / "out"
    records = run(Squares(tmp_path, tricks), out, items, workers=0, planner_timeout_s=0.2)
    assert [[failure.fault for failure in record.failures] for record in records[:4]] == [
        [Fault.PLANNER] * MAX_ATTEMPTS,
        [Fault.PLANNER],
        [Fault.INPUT],
        [Fault.INFRASTRUCTURE] * MAX_ATTEMPTS,
    ]
    assert "planner_hangs" in records[0].failures[0].stack
    assert records[1].problem == "The planner raised KeyError: 'front'"
    assert "n0: The planner hung" in capsys.readouterr().err
    assert results(records) == [None] * 4 + RESULTS[4:]

    records = run(Squares(tmp_path), out, workers=0)
    assert results(records) == RESULTS
    assert len(records[0].failures) == MAX_ATTEMPTS


@pytest.mark.parametrize("full_at", [2, 7, 8])
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, monkeypatch, full_at):
    write_bytes, writes = Path.write_bytes, []

    def write_until_full(path, content):
        writes.append(path)
        write_bytes(path, content if len(writes) < full_at else content[: len(content) // 2])
        if len(writes) >= full_at:
            raise OSError(errno.ENOSPC, "No space left on device")

    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(RunStopped, match=r"No space left.*same command"):
            run(Squares(tmp_path), out, workers=0)
    assert not list(out.rglob("*.part"))
    assert results(run(Squares(tmp_path), out, workers=0)) == RESULTS
    assert len(started(tmp_path)) == len(ITEMS) + 1


def test_an_item_that_kills_the_driver_is_named_and_goes_last(tmp_path, capsys):
    # Ray cannot be imported here, as where it is not installed.
    script = "import runpy, sys; sys.modules['ray'] = None; "
    script += "runpy.run_module('tests.runner.toy_job', run_name='__main__')"
    command = [sys.executable, "-c", script, tmp_path, "0", "die_once"]
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == -signal.SIGKILL
    assert results(run(Squares(tmp_path), tmp_path / "out", workers=0)) == RESULTS
    assert started(tmp_path)[3:] == ["n3", "n4", "n5", "n3"]
    assert "died during n3" in capsys.readouterr().err


@given(st.text(), st.text())
def test_file_stems_are_safe_and_distinct(first, second):
    assert Path(file_stem(first)).parts == (file_stem(first),)
    assert file_stem(first) != ".."
    assert (file_stem(first) == file_stem(second)) == (first == second)
