"""Split files, result files and stored runs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipad_eval.results.navsim_csv import (
    ScoreTable,
    columns,
    disagreements,
    read_scores,
    write_scores,
)
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.splits import SceneFilter, read_split
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT, PDMS

HEADER = ",token,valid," + ",".join(columns(PDMS))
ROW = "0,12e45,True,1,1,0.5,1,1,1,0.79"


def test_named_splits_are_found_in_a_checkout_or_the_file_to_get_is_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"NAVSIM_DEVKIT_ROOT.*navtest\.yaml"):
        read_split("navtest", tmp_path)
    folder = tmp_path / "navsim/planning/script/config/common/train_test_split"
    (folder / "scene_filter").mkdir(parents=True)
    (folder / "navtest.yaml").write_text("defaults:\n  - scene_filter: mine\ndata_split: test")
    (folder / "scene_filter" / "mine.yaml").write_text("tokens: [0123, 12e45, 2590115886725548]")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert read_split("navtest", tmp_path).data_split == "test"
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    assert read_split("navtest", tmp_path).filter.tokens == ("0123", "12e45", "2590115886725548")
    with pytest.raises(InputError, match="Did you mean 'navtest'"):
        read_split("navtset", tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("has_route: true\nlog_name: [a]", r":2: unknown key 'log_name'. Did you mean 'log_names'"),
        ("tokens: ['../a']", "tokens"),
        ("data_split: ../..", "data_split"),
        ("frame_interval: 0", "frame_interval"),
        ("defaults: [navtest]", "may only name a `scene_filter: NAME`, not navtest"),
        ("defaults: [override scene_filter: a]", "may only name"),
        ("defaults: [scene_filter: a]\nmax_scenes: 5", "move max_scenes under `scene_filter:`"),
        ("include_synthetic_scenes: true", "two-stage EPDMS"),
        ("reactive_all_mapping: [[a, b, []]]", "reactive_all_mapping"),
        ("reactive_all_mapping: [[a, b, [[c, a]]]]", "names a more than once"),
    ],
)
def test_bad_filters(tmp_path, text, cause):
    (tmp_path / "filter.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_split(str(tmp_path / "filter.yaml"), tmp_path)


def test_a_filter_file_takes_the_first_scenes_of_the_logs_in_order(dataset, moments, tmp_path):
    (tmp_path / "five.yaml").write_text(
        f"max_scenes: 5\nframe_interval: 1\ntokens: {[m.token for m in moments]}"
    )
    selection = dataset.select(read_split(str(tmp_path / "five.yaml"), tmp_path))
    assert (selection.moments, selection.missing) == (moments[:5], [])


@given(st.integers(1, 5), st.integers(0, 10), st.none() | st.integers(1, 20), st.integers(0, 60))
def test_scenes_are_whole_windows_of_frames(history, future, interval, count):
    size = history + future
    windows = [range(count)[start : start + size] for start in range(0, count, interval or size)]
    scene_filter = SceneFilter(
        num_history_frames=history, num_future_frames=future, frame_interval=interval
    )
    whole = [window[history - 1] for window in windows if len(window) == size]
    assert list(scene_filter.present_frames(count)) == whole


@given(
    st.dictionaries(
        st.text("0123456789abcdef", min_size=1, max_size=16),
        st.none() | st.fixed_dictionaries({name: st.floats(0, 1) for name in columns(EPDMS)}),
        min_size=1,
        max_size=4,
    )
)
def test_result_files_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_scores(path, ScoreTable(EPDMS, rows))
    assert read_scores(path) == ScoreTable(EPDMS, rows)


def test_a_result_file_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER}\n{ROW}\n")
    saved = f"\ufeffMy run\r\n{HEADER.upper()}\r\n,,,\r\n{ROW.replace('True', 'TRUE')}\r\n\r\n"
    (tmp_path / "b.csv").write_bytes(saved.replace(",", ";").replace(".", ",").encode())
    assert read_scores(tmp_path / "a.csv") == read_scores(tmp_path / "b.csv")
    assert list(read_scores(tmp_path / "b.csv").rows) == ["12e45"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}\n{ROW}\n{ROW}", ":3: the token '12e45' is repeated"),
        (f"{HEADER}\n{ROW.replace('0.79', '79')}", ":2: score must be a number from 0 to 1"),
        (f"{HEADER}\n{ROW[:-5]}", ":2: it has 9 cells"),
        (f"{HEADER}\n{ROW.replace('12e45', '2.59012E+15')}", "a spreadsheet made a token"),
        ("token,score\na,1", "must have the columns"),
        (f"{HEADER},score\n", "once each"),
        (HEADER, "no scenes"),
    ],
)
def test_bad_result_files(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_scores(tmp_path / "a.csv")


def test_published_results_average_as_their_last_row_says(reference):
    table = read_scores(reference / "navsim-results" / "ltf_sim_navtest.csv")
    assert (table.rules, len(table.rows)) == (EPDMS, 12146)
    assert table.means()["score"] == pytest.approx(0.8438240744697884, abs=1e-12)
    assert table.means()[EXTENDED_COMFORT] == pytest.approx(0.8822709163346614, abs=1e-12)


def test_results_from_before_the_human_filter_counted_are_told_apart(reference):
    old = read_scores(reference / "navsim-results" / "ltf_sim_navtest.csv")
    new = read_scores(reference / "navsim" / "results" / "v2.2_human.csv")
    assert "before 29 September 2025" in old.metric
    assert new.metric == "EPDMS (NAVSIM v2.2, one stage, log replay)"


def test_every_kind_of_disagreement_is_found():
    ones = dict.fromkeys(columns(EPDMS), 1.0)
    ours = ScoreTable(EPDMS, dict.fromkeys(["same", "low", "nan", "invalid", "mine"], ones))
    theirs = {
        "same": ones | {"score": 1 - 1e-7},
        "low": ones | {"score": 1 - 1e-5},
        "nan": ones | {EXTENDED_COMFORT: math.nan},
        "invalid": None,
        "theirs": ones,
    }
    found = disagreements(ours, ScoreTable(EPDMS, theirs))
    assert found.keys() == {"low", "nan", "invalid", "mine", "theirs"}
