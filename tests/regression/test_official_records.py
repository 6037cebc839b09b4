import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipad_eval.results.official_records import (
    from_record,
    read_records,
    results_document,
    to_record,
)
from ipad_sim import InputError
from ipad_sim.episode.records import Infraction, Status

KEPT = Path(__file__).parents[1] / "formats" / "route_records.json"


def test_records_of_the_first_release_still_open_and_round_trip():
    crashed, clean = read_records(KEPT)
    assert (crashed.success, clean.success, clean.route) == (False, True, "test")
    assert crashed.events[0].kind is Infraction.COLLISION_VEHICLE
    written = results_document([crashed, clean])
    assert [from_record(each) for each in written["_checkpoint"]["records"]] == [crashed, clean]
    for record in written["_checkpoint"]["records"]:
        del record["scenarios"], record["unknown_lights"]
        for event in record["events"]:
            del event["distance_m"], event["percent"]
    assert written == json.loads(KEPT.read_text())


def test_the_evaluators_messages_become_numbers():
    outside = (
        "Agent went outside its route lanes for about 12.5 meters (8.25% of the completed route)"
    )
    slow = "Average speed is 61.5% of the surrounding traffic's one"
    record = to_record(read_records(KEPT)[1]) | {"status": "Failed - It rained"}
    record["infractions"] |= {"outside_route_lanes": [outside], "min_speed_infractions": [slow]}
    drive = from_record(record)
    assert [(each.distance_m, each.percent) for each in drive.events] == [(12.5, 8.25)]
    assert drive.measures.speed_percentages == (61.5,)
    assert (drive.status, to_record(drive)["status"]) == (Status.OTHER_FAILURE, record["status"])


@pytest.mark.parametrize("name", ["pdm_lite", "tfpp"])
def test_the_document_is_the_evaluators_own(reference, name):
    shards = sorted((reference / "carla/results" / name).glob("eval_*.json"))
    assert shards
    for shard in shards:
        official = json.loads(shard.read_text())
        ours = results_document(read_records(shard))
        theirs, mine = official.pop("_checkpoint"), ours.pop("_checkpoint")
        assert ours == {**official, "sensors": []}
        assert mine["progress"] == theirs["progress"]
        totals = mine["global_record"].pop("meta"), theirs["global_record"].pop("meta")
        assert totals[0].pop("exceptions") == totals[1].pop("exceptions")
        assert totals[0] == pytest.approx(totals[1])
        assert mine["global_record"] == theirs["global_record"]
        for record, original in zip(mine["records"], theirs["records"], strict=True):
            assert {key: record[key] for key in original} == original


def test_every_published_file_opens_and_success_follows_the_official_rule(reference):
    results = reference / "carla/results"
    files = [p for p in results.glob("*/*.json") if p.name != "merged_ability.json"]
    assert sum(len(read_records(path)) for path in files) > 2000
    merged = results / "tfpp/merged.json"
    successes = sum(record.success for record in read_records(merged))
    assert successes / 220 == json.loads(merged.read_text())["success rate"]


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    (path := tmp_path / "results.json").write_text("[" + "[]," * 1_000_000 + "[]]")
    monkeypatch.setattr("ipad_sim.io.json_files.MAX_FILE_BYTES", 4 << 20)
    for large in (path, Path("/dev/zero")):
        with pytest.raises(InputError, match="is too large"):
            read_records(large)


def test_the_official_merge_tool_reads_our_document(oracle, tmp_path):
    records = read_records(KEPT)
    (tmp_path / "results.json").write_text(json.dumps(results_document(records)))
    tool = oracle("bench2drive") / "tools/merge_route_json.py"
    subprocess.run([sys.executable, tool, "-f", tmp_path], check=True, capture_output=True)
    merged = json.loads((tmp_path / "merged.json").read_text())
    assert merged["success rate"] == 1 / 220
    assert merged["driving score"] == sum(r.scores.score_composed for r in records) / 220


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_reads_the_same(tmp_path, encoding):
    path = tmp_path / "résultats 1.json"
    path.write_text(KEPT.read_text(), encoding=encoding, newline="\r\n")
    assert read_records(path) == read_records(KEPT)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"_checkpoint"', '"checkpoint"', "no _checkpoint.records"),
        ('"scores": {', '"scores": [', "not valid JSON"),
        ('"score_composed": 100.0', '"score_composed": NaN', "record 1: scores must lie"),
        ('"score_route": 100.0', '"score_route": "all"', "record 1: scores.score_route"),
        ('"score_composed": 100.0', '"composed": 100.0', "record 1: scores.score_composed"),
        ('"outside_route_lanes": []', '"outside_route_lanes": ["far"]', "no distance in 'far'"),
        pytest.param('"index": 0', '"index": ' + "9" * 5000, "not valid JSON", id="digits"),
        pytest.param('"red_light": []', f'"red_light": {[0] * 30_000}', "too large", id="many"),
        ('"status": "Completed"', '"status": "completed"', "the status 'completed'"),
        ('"simulator": "embedded"', '"simulator": "Embedded"', "must be one of embedded"),
        ('"red_light": []', '"speeding": ["a lot"]', "'speeding' is none of"),
        ('"red_light": []', '"red_light": 0', "record 0: infractions.red_light"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, old, new, complaint):
    path = tmp_path / "results.json"
    path.write_text(KEPT.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"results\.json: .*{complaint}"):
        read_records(path)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)


@given(st.sampled_from(sorted(to_record(read_records(KEPT)[1]))), JSON)
def test_any_value_in_any_field_is_refused_or_usable(key, value):
    fields = {**json.loads(KEPT.read_text())["_checkpoint"]["records"][1], key: value}
    try:
        record = from_record(fields)
    except InputError as error:
        assert key in str(error)
    else:
        assert results_document([record])["_checkpoint"]["progress"] == [1, 1]
