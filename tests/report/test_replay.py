"""The replay as a reader uses it: opened from disk in Chromium, and judged by its pixels."""

import io
import json
import re
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ipad_eval.jobs.rebuild import rebuild_report
from ipad_eval.jobs.regress.baseline_drives import bring_drives
from ipad_eval.report.content import Medium, Report, Row
from ipad_eval.report.page import write_report
from ipad_eval.results import drive_scripts
from ipad_eval.results.drives import drives_of
from ipad_eval.results.reading import read_results
from ipad_eval.runner.store import Run
from ipad_sim import load_drive
from ipad_sim.core.geometry import to_local, to_world
from tests.runner.commands import ipad

ROUTE = "DynamicObjectCrossing.1"
PLAN, ROAD = (53, 230, 255), (71, 77, 86)
HIT, CAR, BASELINE_CAR = (255, 64, 64), (61, 139, 255), (47, 201, 138)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    """The expert's run in `main`, then a hasty planner's against its file and its folder."""
    folder = tmp_path_factory.mktemp("gate #1 é")
    (folder / "suite.yaml").write_text(f"scenarios: [{{routes: all, ids: [{ROUTE}]}}]")

    def regress(out, planner, baseline, *more):
        options = ["--planner", planner, "--baseline", folder / baseline, "--out", folder / out]
        options += ["--workers", 0, "--repeats", 1, *more]
        return ipad("regress", folder / "suite.yaml", *options).returncode

    assert regress("main", "expert", "baseline.json", "--update-baseline") == 0
    assert regress("from file", "hasty_planners:Seeing", "baseline.json") == 1
    shutil.copytree(folder / "from file", folder / "from folder")
    assert regress("from folder", "hasty_planners:Seeing", "main") == 1
    return folder


def stored(run):
    return load_drive(run / f"drives/{ROUTE}.npz")


def collision(run):
    [result] = drives_of(Run.read(run))
    return result.events[0]


def open_replay(page, run, width=1280, motion="reduce"):
    page.set_viewport_size({"width": width, "height": 1400})
    page.emulate_media(reduced_motion=motion)
    page.goto(f"{(run / 'report.html').as_uri()}#row={ROUTE}")
    expect(page.locator(".replay-clock")).to_contain_text(" of ")


def seek(page, step):
    page.get_by_role("slider", name="Time").fill(str(step))
    expect(page.locator(".replay-clock")).to_contain_text(f"{(step + 1) // 2 / 10:.1f} s of")


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def places(picture, colour):
    """(N, 2) row and column of the pixels of a colour."""
    return np.argwhere((picture == colour).all(-1))


def centres(drive):
    return to_world(np.array([1.4, 0, 0]), drive.log().poses)


def test_it_plays_up_to_the_collision_and_marks_what_was_hit(page, gate):
    run = gate / "from file"
    event, drive = collision(run), stored(run)
    step = round(event.time_s * 20)
    open_replay(page, run, motion="no-preference")
    expect(page.locator(".replay-caption")).to_contain_text(re.compile("Hit a pedestrian.* at"))
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()
    assert page.get_by_role("slider", name="Time").input_value() == str(step)

    seek(page, step - 10)
    above = page.locator(".replay-above canvas").last
    expect(above).to_have_attribute("aria-label", re.compile(f"pedestrian {event.actor_id}, hit"))
    picture, actors = pixels(above), drive.state(step - 10).actors
    [true_m] = to_local(actors.poses[actors.ids == event.actor_id, :2], centres(drive)[step - 10])
    ring, car = places(picture, HIT), np.array(picture.shape[:2]) * (0.66, 0.5)
    ring = ring[ring[:, 0] > ring[:, 0].max() - 40]  # A car that it hits later is further up.
    drawn_m = (car - (ring.min(0) + ring.max(0)) / 2) / picture.shape[0] * 48
    assert drawn_m == pytest.approx(true_m, abs=0.4)

    speed, urgency = page.locator(".replay-reading output.candidate").all_inner_texts()
    log = drive.log()
    assert speed == f"{log.speeds_mps[step - 10]:.1f} m/s"
    assert urgency == f"{log.times_to_collision_s[step - 10]:.1f} s".replace("10.0", "over 10")


def test_it_is_scrubbed_by_pointer_and_keys_and_zoomed(page, gate):
    open_replay(page, gate / "main")
    slider, above = page.get_by_role("slider", name="Time"), page.locator(".replay-above canvas")
    slider.click()
    middle = int(slider.input_value())
    assert middle == pytest.approx(len(stored(gate / "main")) / 2, abs=2)
    page.keyboard.press("Shift+ArrowRight")
    expect(slider).to_have_value(str(middle + 20))

    seek(page, 0)
    sizes = []
    for name in ("Whole drive", "Follow the car", "Zoom in"):
        page.get_by_role("button", name=name).click()
        sizes.append(len(places(pixels(above), CAR)))
    above.click()
    page.mouse.wheel(0, -100)
    sizes.append(len(places(pixels(above), CAR)))
    assert 0 < sizes[0] < sizes[1] < sizes[2] / 1.5 < sizes[3] / 2


def test_the_cameras_show_the_moment_or_else_a_sketch(page, gate):
    run = gate / "from file"
    [result] = drives_of(Run.read(run))
    with av.open(run / result.video) as file:
        films = [frame.to_image().crop((0, 32, 640, 512)) for frame in file.decode(video=0)]
    open_replay(page, run)
    seek(page, result.video_steps[9])
    page.wait_for_function(
        "(({ currentTime, seeking }) => currentTime > 1.8 && currentTime < 2 && !seeking)"
        "(document.querySelector('video'))"
    )
    screen = page.locator(".replay-cameras .replay-screen")
    for _ in range(20):  # The frame is painted a little after the seek has ended.
        shown = pixels(screen)
        errors = [np.abs(np.asarray(f.resize(shown.shape[1::-1])) - shown).mean() for f in films]
        if np.argmin(errors) == 9:
            break
        page.wait_for_timeout(100)
    assert (np.argmin(errors), min(errors) < 8) == (9, True)

    seek(page, 2)
    expect(page.locator(".replay-cameras figcaption")).to_contain_text("was not filmed")
    assert len(places(pixels(screen), CAR)) > 100


@pytest.mark.parametrize(("run", "within_s"), [("from folder", 0.06), ("from file", 0.3)])
def test_a_gate_shows_where_the_baseline_parts(page, gate, run, within_s):
    before, after = centres(stored(gate / "main")), centres(stored(gate / run))
    both = min(len(before), len(after))
    step = np.argmax(np.linalg.norm((before[:both] - after[:both])[:, :2], axis=1) > 1)
    open_replay(page, gate / run)
    said = re.search(r"part at (\S+) s", page.locator(".replay-parting").inner_text())
    assert float(said[1]) == pytest.approx(step / 20, abs=within_s)
    page.get_by_role("button", name="Show that moment").click()
    expect(page.locator(".replay-clock")).to_contain_text(f"{said[1]} s of")

    left = page.locator(".replay-above").first
    assert ("nearest actors" in left.inner_text()) == (run == "from file")
    picture = pixels(left.locator("canvas"))
    assert len(places(picture, BASELINE_CAR)) > 100
    assert len(places(picture, ROAD)) > 2000
    assert (gate / "baseline.json").stat().st_size < 2000


@pytest.mark.parametrize("width", [400, 800, 1280])
def test_nothing_is_cut_off_or_covered(page, gate, width):
    open_replay(page, gate / "from folder", width)
    parts = ".replay :is(.replay-screen, figcaption, button, select, p, output, li, .replay-axis)"
    boxes = page.locator(parts).evaluate_all(
        """(nodes) => nodes.filter((node) => !node.parentNode.matches("p")).map((node) => {
          const { left, top, right, bottom } = node.getBoundingClientRect();
          return [left, top, right, bottom];
        })"""
    )
    low, high = np.split(np.array(boxes), 2, axis=1)
    assert len(boxes) > 20 and low[:, 0].min() >= 0 and high[:, 0].max() <= width
    overlaps = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 1).all(-1)
    assert not np.triu(overlaps, 1).any()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_lost_script_is_named_and_written_again_even_a_lighter_one(
    page, gate, tmp_path, monkeypatch
):
    run = shutil.copytree(gate / "from file", tmp_path / "moved")
    script = run / f"replays/{ROUTE}.js"
    size = script.stat().st_size
    script.unlink()
    page.goto(f"{(run / 'report.html').as_uri()}#row={ROUTE}")
    expect(page.locator(".replay-box")).to_contain_text(f"needs ./replays/{ROUTE}.js")

    monkeypatch.setattr(drive_scripts, "ROUTE_BUDGET_BYTES", 0)
    rebuild_report(run)
    assert script.stat().st_size < size
    page.goto("about:blank")
    open_replay(page, run)
    seek(page, 40)
    speed = page.locator(".replay-reading output.candidate").first.inner_text()
    assert float(speed.split()[0]) == pytest.approx(stored(run).log().speeds_mps[40], abs=0.2)
    picture = pixels(page.locator(".replay-above canvas").last)
    assert np.ptp(places(picture, PLAN)[:, 0]) > len(picture) / 3


def test_a_baseline_without_drives_says_so(gate, tmp_path):
    run = shutil.copytree(gate / "from file", tmp_path / "run")
    kept = json.loads((run / "run/gate.json").read_text())
    del kept["baseline"]["outlines"]
    (run / "run/gate.json").write_text(json.dumps(kept))
    [row] = rebuild_report(run).rows
    assert "baseline" not in row.replay
    assert any("holds no drive to draw" in note for note in row.notes)
    assert "It drove exactly as in the baseline." in rebuild_report(gate / "main").rows[0].notes


def test_the_controls_of_a_video_without_a_drive_lie_below_it(page, gate, tmp_path):
    shutil.copy(gate / f"from file/replays/{ROUTE}.mp4", tmp_path / "old.mp4")
    report = Report("old", "Score", 100, {}, {}, [Row("a", 0, False, media=[Medium("old.mp4")])])
    page.set_viewport_size({"width": 400, "height": 900})
    page.goto(f"{write_report(report, tmp_path).as_uri()}#row=a")
    page.wait_for_function("document.querySelector('video').videoWidth === 1024")
    box = page.locator("video").bounding_box()
    assert box["height"] - box["width"] / 2 > 70
    expect(page.locator("video")).to_have_css("object-position", "50% 0%")


def test_a_baseline_run_with_traces_alone_gives_its_cars_path(gate, tmp_path):
    old = shutil.copytree(gate / "main", tmp_path / "old", ignore=shutil.ignore_patterns("drives"))
    run = shutil.copytree(gate / "from folder", tmp_path / "run")
    [outline] = bring_drives(read_results(old), old, read_results(run), run).outlines.values()
    assert not list(run.glob("*/baseline/*")), "those of the earlier baseline"
    path, true = outline.tables()["ego"], stored(gate / "main").ego()
    for axis in ("x_m", "y_m"):
        drawn = np.interp(true["step"][:-1], path["step"], path[axis])
        np.testing.assert_allclose(drawn, true[axis][:-1], atol=0.25)
