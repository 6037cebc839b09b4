"""Prepared scenes and official metric caches, sound and damaged."""

import lzma
import pickle
import pickletools
import re
import shutil
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ipad_sim import (
    InputError,
    find_metric_caches,
    load_metric_cache,
    load_scene,
    save_scene,
    score_proposals,
)
from ipad_sim.replay.rules import EMBEDDED, EPDMS
from tests.replay.scenes import make_scene, plan
from tests.replay.stress_scenes import build, describe

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "formats" / "prepared_v1.scene"


@pytest.fixture
def cache(reference):
    return next(iter(find_metric_caches(reference / "navsim" / "metric_cache").values()))


def test_a_scene_scores_the_same_after_being_saved_and_moved(tmp_path):
    arrays = describe(1)
    for scene in (build(arrays, EPDMS), make_scene(EMBEDDED, timestamp_us=np.int64(7))):
        save_scene(scene, tmp_path / "first")
        loaded = load_scene(str((tmp_path / "first").replace(tmp_path / "déplacé 2")))
        before, after = (score_proposals(s, arrays["proposals"], dt_s=0.5) for s in (scene, loaded))
        assert after.rules is before.rules
        assert_array_equal(after.states, before.states)
        assert_array_equal(list(after.sub_scores.values()), list(before.sub_scores.values()))


def test_a_scene_of_format_1_still_opens():
    scene = load_scene(STORED)
    assert scene.traffic is None
    assert (scene.token, scene.tracks.ids) == ("made-up", ("object-0",))
    result = score_proposals(scene, [plan(10), plan(10, acceleration=-4)])
    assert_array_equal(result.no_at_fault_collisions, [0, 1])


def test_a_scene_of_format_2_opens_with_its_traffic():
    scene = load_scene(STORED.with_name("prepared_v2.scene"))
    for traffic, score in (("log-replay", 1), ("reactive", 0)):
        result = score_proposals(scene, [plan(8)], traffic=traffic, human_filter=False)
        assert result.no_at_fault_collisions == score


def test_a_stale_or_foreign_scene_file_is_named(tmp_path):
    content, path = STORED.read_bytes(), tmp_path / "scene"
    with pytest.raises(InputError, match="cannot be read"):
        load_scene(path)
    for changed, message in (
        (content[:8] + b"\x07" + content[9:], "format version 7.*Upgrade ipad-drive"),
        (content[:-9], "damaged or incomplete"),
        (b"", "not a prepared scene"),
        (lzma.compress(content), "use load_metric_cache"),
    ):
        path.write_bytes(changed)
        with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{message}"):
            load_scene(path)


def test_any_changed_byte_of_a_scene_is_noticed(tmp_path):
    random, sound = np.random.default_rng(0), STORED.read_bytes()
    for position in (*range(24), *random.integers(len(sound), size=100)):
        content = bytearray(sound)
        content[position] ^= int(random.integers(1, 256))
        (tmp_path / "scene").write_bytes(content)
        with pytest.raises(InputError):
            load_scene(tmp_path / "scene")


def test_a_wrong_header_with_a_right_checksum_is_refused_or_scores_in_range(tmp_path):
    random, sound = np.random.default_rng(0), STORED.read_bytes()
    numbers = list(re.finditer(rb"\d+", sound[: 24 + struct.unpack_from("<Q", sound, 16)[0]]))
    refused = 0
    for _ in range(200):
        content = bytearray(sound)
        content[random.choice(numbers).start()] = random.choice(list(b"0123456789-"))
        struct.pack_into("<I", content, 12, zlib.crc32(content[24:]))
        (tmp_path / "scene").write_bytes(content)
        try:
            assert 0 <= score_proposals(load_scene(tmp_path / "scene"), [plan(10)]).score[0] <= 1
        except InputError:
            refused += 1
    assert refused > 50


def test_official_caches_are_found_after_being_moved(cache, tmp_path):
    moved = tmp_path / "mes caches [é]" / "log" / "unknown" / "0012e45" / cache.name
    moved.parent.mkdir(parents=True)
    shutil.copy(cache, moved)
    assert find_metric_caches(moved.parents[3]) == {"0012e45": moved}
    assert_array_equal(load_metric_cache(moved).ego_state, load_metric_cache(cache).ego_state)
    with pytest.raises(InputError, match="holds no metric caches"):
        find_metric_caches(moved.parent)
    shutil.copytree(moved.parents[2], moved.parents[3] / "copy")
    with pytest.raises(InputError, match="same scene"):
        find_metric_caches(moved.parents[3])


def test_a_half_written_or_foreign_cache_is_named(cache, tmp_path):
    content, path = cache.read_bytes(), tmp_path / "metric_cache.pkl"
    renamed_field = lzma.decompress(content).replace(b"centerline", b"center_row")
    for changed, message in (
        (content[: len(content) // 2], "damaged or incomplete"),
        (bytes(len(content)), "damaged or incomplete"),
        (b"", "damaged or incomplete"),
        (lzma.compress(renamed_field, preset=0), "not laid out as a metric cache.*centerline"),
        (lzma.compress(pickle.dumps([1])), "not laid out as a metric cache"),
    ):
        path.write_bytes(changed)
        with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{message}"):
            load_metric_cache(path)


def test_nested_shapes_in_a_cache_never_reach_geos(cache, tmp_path):
    content = lzma.decompress(cache.read_bytes())
    box = content.index(pickle.SHORT_BINBYTES + b"\x5d\x01\x03\x00\x00\x00")
    nested = struct.pack("<BII", 1, 6, 1) * 200_000
    opcodes = list(pickletools.genops(content))
    unframed = b"".join(
        pickle.BINBYTES + struct.pack("<I", len(nested)) + nested if at == box else content[at:end]
        for (opcode, _, at), (_, _, end) in zip(opcodes, opcodes[1:])
        if opcode.name != "FRAME"
    )
    (tmp_path / "a.pkl").write_bytes(lzma.compress(unframed + pickle.STOP, preset=0))
    with pytest.raises(InputError, match="a shape is not a polygon"):
        load_metric_cache(tmp_path / "a.pkl")


def test_a_cache_of_too_many_boxes_is_refused(cache, monkeypatch):
    monkeypatch.setattr("ipad_sim.datasets.metric_cache.MAX_BOXES", 50)
    with pytest.raises(InputError, match="limit of 1,000 steps or 50 boxes"):
        load_metric_cache(cache)


def test_a_scene_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "scene").open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        load_scene(tmp_path / "scene")


def test_a_scene_whose_ego_has_no_centre_is_refused():
    scene = load_scene(STORED)
    with pytest.raises(InputError, match="cannot have the ego"):
        replace(scene, vehicle=replace(scene.vehicle, rear_axle_to_centre_m=np.nan))


def test_the_manuals_examples_run(reference, tmp_path, monkeypatch, capsys):
    root = reference / "navsim"
    (tmp_path / "metric_cache").symlink_to(root / "metric_cache")
    for name in ("metric_cache_v2", "maps"):
        (tmp_path / name).symlink_to(root / name)
    monkeypatch.chdir(tmp_path)
    tokens = list(find_metric_caches("metric_cache"))[20:23]
    goldens = [np.load(root / "goldens" / f"{token}.npz") for token in tokens]
    names = {"tokens": tokens, "proposals": np.stack([each["trajectories"] for each in goldens])}
    manual = (ROOT / "docs" / "scorer.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    assert names["targets"] == pytest.approx(np.stack([g["score"] for g in goldens]), abs=1e-6)
    assert "The " in capsys.readouterr().out
