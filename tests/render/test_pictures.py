"""Bird's-eye pictures, replay frames, strips and video."""

import math

import av
import cv2
import numpy as np
import pytest

from ipad_sim import InputError, Plan
from ipad_sim.core.geometry import box_corners, to_world
from ipad_sim.maps import Waypoint, load_town
from ipad_sim.sensors import canvas
from ipad_sim.sensors.birds_eye import BirdsEye
from ipad_sim.sensors.canvas import Canvas
from ipad_sim.sensors.frames import ReplayFrames, encode_png, picture_strip
from ipad_sim.sensors.video import write_video
from ipad_sim.world.state import ActorKind, Light
from tests.render.scenes import actors, centroid, near, state_at

RED, BLUE = (255, 0, 0), (0, 0, 255)
STEPS = np.arange(1.0, 7)


def plain(colour, height=64, width=96):
    return np.full((height, width, 3), colour, np.uint8)


def towards(ahead_m, left_m):
    return np.column_stack([STEPS * ahead_m / 6, STEPS * left_m / 6, 0 * STEPS])


@pytest.fixture(scope="module")
def approach():
    town = load_town("Millbrook")
    lines = town.light_lines
    return Waypoint(town, int(lines.lanes[0]), float(lines.distances_m[0])).previous(30)[0]


def test_ahead_is_up_and_left_is_left():
    page = Canvas(np.array([100, 50, math.pi / 2]), width=200, height=100, pixels_per_m=4)
    page.box(np.array([90, 55, 0.0]), np.array([6, 4.0]), RED)
    page.line(np.array([[1e12, 0], [np.nan, 0], [1e12, 1]]), RED)
    assert centroid(near(page.image, RED)) == pytest.approx((60, 30), abs=0.6)


def test_a_plan_shows_its_scores_its_choice_and_its_key_agents():
    key_agents = np.full((2, 3, 4, 2), np.nan)
    key_agents[0, 1] = box_corners(np.array([-10, 10, 0.0]), np.array([4, 2.0]))
    proposals = np.stack([towards(0, 24), towards(0, -24)])
    plan = Plan(towards(24, 0), proposals=proposals, scores=[0.9, 0.1], key_agents=key_agents)
    page = Canvas(np.zeros(3), width=240, height=240, pixels_per_m=4, background=(0, 0, 0))
    page.plan(plan, np.zeros(3))

    best, worst = (page.image[115:125, column].max(axis=0) for column in (60, 180))
    assert min(best[:2]) > 3 * best[2], "yellow"
    assert worst[2] > 3 * max(worst[:2]), "dark purple"
    assert near(page.image[60, 118:122], canvas.CHOSEN_PLAN).any()
    assert centroid(near(page.image, canvas.WOULD_HIT, 90)) == pytest.approx((80, 160), abs=1)
    assert not near(page.image, canvas.WOULD_NEARLY_HIT, 30).any()


def test_the_birds_eye_view_places_actors_lights_and_an_earlier_plan(approach):
    pixels_per_m = 448 / 72
    walker_pose = to_world(np.array([10.0, -8, 0]), approach.pose)
    walker = actors(walker_pose, kind=ActorKind.WALKER, size_m=(2, 2, 2))
    above = BirdsEye(approach.town)
    image = above.draw(state_at(approach, walker, light=Light.GREEN))
    rear_axle = centroid(near(image, canvas.EGO, 20)) + np.array([0, 1.4 * pixels_per_m])

    def metres(mask):
        return (rear_axle - centroid(mask))[::-1] / pixels_per_m

    assert metres(near(image, (255, 80, 220), 20)) == pytest.approx((10, -8), abs=0.4)
    column, row = (rear_axle - (0, 30 * pixels_per_m)).astype(int)
    assert tuple(image[row, column]) == (0, 255, 110)

    earlier = to_world(np.array([0.0, 15, 0]), approach.pose)
    image = above.draw(state_at(approach), Plan(towards(12, 0)), earlier)
    assert metres(near(image, canvas.CHOSEN_PLAN, 20))[1] == pytest.approx(15, abs=0.3)


def test_frames_have_one_size_with_any_cameras(approach):
    frames, state = ReplayFrames(approach.town, None), state_at(approach)
    rigs = [{}, {"roof": plain(RED, 300, 20)}, {"odd": plain(BLUE), "front": plain(RED)}]
    drawn = [frames.draw(state, images=images, caption="route 7") for images in rigs]
    assert {frame.shape for frame in drawn} == {(512, 1024, 3)}
    assert tuple(drawn[2][192, 320]) == RED
    assert tuple(drawn[2][432, 320]) == BLUE


def test_a_strip_is_in_reading_order_and_survives_png(tmp_path):
    strip = picture_strip([plain((grey, 0, 9)) for grey in (50, 100, 150)], columns=2, width=48)
    (tmp_path / "strip.png").write_bytes(encode_png(strip))
    assert (cv2.imread(str(tmp_path / "strip.png"))[..., ::-1] == strip).all()
    assert strip[16::32, 24::48, 0].tolist() == [[50, 100], [150, canvas.INK[0]]]


def test_video_is_what_browsers_play(tmp_path):
    path = tmp_path / "a drive é.mp4"
    write_video(path, (plain(colour, 63, 95) for colour in [RED] * 10 + [BLUE] * 10))
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert container.duration / av.time_base == pytest.approx(2.0)
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 20
    assert near(frames[0], RED, 8).all()
    assert near(frames[-1], BLUE, 8).all()
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("frames", [[], [plain(RED), plain(RED, 32)]], ids=["none", "two sizes"])
def test_a_failed_video_leaves_the_old_file(tmp_path, frames):
    path = tmp_path / "drive.mp4"
    path.write_bytes(b"old")
    with pytest.raises(InputError, match=r"drive\.mp4"):
        write_video(path, frames)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
