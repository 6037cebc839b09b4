"""The protocol, the server's conversions, and its socket."""

import ast
import math
import socket
import stat
import struct
import tempfile
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ipad_agent.bridge.ipad_client import (
    Channel,
    Client,
    ProtocolError,
    ServerError,
    split_setup_text,
)
from ipad_agent.server.carla_sensors import sensors_for
from ipad_agent.server.listening import listen, short_folder, token_for
from ipad_agent.server.localisation import Localiser, fit_origin
from ipad_agent.server.messages import parse_request
from ipad_agent.server.service import Service
from ipad_sim.core.cameras import Camera
from ipad_sim.core.carla_frames import ego_from_camera, mount_of
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command, Plan, Planner
from tests.carla.planners import TIMES_S, Scripted, camera
from tests.carla.serving import served
from tests.runner.commands import ipad

carla = pytest.importorskip("carla")
from tests.carla.harness import gnss_of  # noqa: E402

RED_BGRA = np.full((32, 48, 4), (0, 0, 255, 255), np.uint8)
STANDING = {"velocity_mps": [0, 0], "acceleration_mps2": [0, 0], "command": 3}


class TurnsToTheTarget(Planner):
    cameras = (camera("front", (2.2, 0.0, 1.6)),)

    def plan(self, observation):
        self.seen = observation
        target = (
            np.array([10, 0]) if observation.target_point_m is None else observation.target_point_m
        )
        return Plan(np.outer(TIMES_S, [*target / 3, 0]))


@contextmanager
def clients_of(planner, count=1, **options):
    service = Service(planner, **options)
    with listen(None, None) as (listener, address):

        def attend():
            with listener.accept()[0] as connection:
                service.converse(connection)

        threads = [threading.Thread(target=attend) for _ in range(count)]
        clients = [Client(address) for _ in threads]
        for thread in threads:
            thread.start()
        try:
            yield clients
        finally:
            for client in clients:
                client.close()
            for thread in threads:
                thread.join()


def left_turn():
    """Heading along CARLA's +y, with a junction whose exit lies towards its +x."""
    gnss = gnss_of("0.9.15", (41.5, 2.1))
    points = [(100, 200, 1), (110, 215, 4)]
    route = [
        dict(zip(("lat", "lon"), gnss(x, y), strict=True), x=x, y=y, yaw=90, option=option)
        for x, y, option in points
    ]
    readings = {
        "gnss": np.array([*gnss(100, 198.6), 0]),
        "imu": np.array([0.5, -2.0, 9.81, 0, 0, -0.4, math.pi]),
        "speedometer": {"speed": np.float64(5)},
        "camera_front": RED_BGRA,
    }
    return route, readings


@pytest.mark.parametrize("memory", ["/dev/shm", "/no/shared/memory"])
def test_a_left_turn_in_carla_is_a_left_turn_to_the_planner(monkeypatch, memory):
    monkeypatch.setattr("ipad_agent.server.service._SHARED_MEMORY", memory)
    planner, (route, readings) = TurnsToTheTarget(), left_turn()
    with clients_of(planner) as (client,):
        client.ask("start", route=route)
        answer = client.ask("step", timestamp=0.05, readings=readings)
    assert planner.seen.command is Command.LEFT
    assert planner.seen.target_point_m == pytest.approx([16.4, 10], abs=1e-3)
    assert planner.seen.acceleration_mps2.tolist() == [0.5, 2.0]
    assert (planner.seen.images["front"] == (255, 0, 0)).all()
    assert carla.VehicleControl(**answer["control"]).steer < -0.1
    assert (answer["unwanted"], answer["fallbacks"]) == (["camera_front"], {})


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs shared memory")
def test_a_routes_images_stay_out_of_the_socket_and_their_memory_is_given_back(monkeypatch):
    def mapped():
        return [each.path for each in psutil.Process().memory_maps() if "/dev/shm/" in each.path]

    monkeypatch.setattr("ipad_agent.bridge.ipad_client.MAX_ARRAY_BYTES", RED_BGRA.nbytes - 1)
    planner, (route, readings), before = TurnsToTheTarget(), left_turn(), mapped()
    with clients_of(planner) as (client,):
        client.ask("start", route=route)
        client.ask("step", timestamp=0.05, readings=readings)
        assert mapped() != before
    assert (planner.seen.images["front"] == (255, 0, 0)).all()
    assert mapped() == before


def test_a_part_of_an_image_that_the_planner_keeps_is_never_overwritten():
    planner, (route, readings) = TurnsToTheTarget(), left_turn()
    corners = []
    with clients_of(planner) as (client,):
        client.ask("start", route=route)
        for tick in range(12):
            grey = np.full_like(RED_BGRA, tick)
            client.ask("step", timestamp=tick / 20, readings={**readings, "camera_front": grey})
            if tick % 6 == 0:
                corners.append(planner.seen.images["front"][:2, :2])
    assert [corner.max() for corner in corners] == [0, 6]


def test_blank_cameras_are_black():
    planner, (route, readings) = TurnsToTheTarget(), left_turn()
    with clients_of(planner, blank_cameras=True) as (client,):
        client.ask("start", route=route)
        client.ask("step", timestamp=0.05, readings=readings)
    assert (
        planner.seen.images["front"].shape == (32, 48, 3) and not planner.seen.images["front"].any()
    )


def test_every_fallback_is_counted_and_the_car_drives_on():
    route, readings = left_turn()
    lost = {"gnss": [math.nan] * 3, "imu": [math.nan] * 7, "speedometer": {"speed": math.nan}}
    with clients_of(TurnsToTheTarget()) as (client,):
        client.ask("start", route=route)
        for timestamp in (0.05, 0.1, 0.3):
            answer = client.ask("step", timestamp=timestamp, readings={**readings, **lost})
    counts = {" ".join(name.split()[:2]): ticks for name, ticks in answer["fallbacks"].items()}
    assert counts == {
        **dict.fromkeys(("The speed", "The gyroscope", "The compass", "GNSS was"), 3),
        "The acceleration": 2,
        "A tick": 1,
    }
    assert answer["control"]["steer"] < -0.1 and answer["control"]["throttle"] > 0


def test_a_plan_request_reaches_the_planner_as_it_was_sent():
    planner, front = TurnsToTheTarget(), TurnsToTheTarget.cameras[0]
    image = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    moment = {**STANDING, "images": {"front": image[::-1]}, "cameras": {"front": vars(front)}}
    earlier = {**STANDING, "pose": np.array([-1, 0, 0], np.float32), "time_s": -0.5}
    with clients_of(planner) as (client,):
        answer = client.ask("plan", observation=moment, history=[earlier])
        (described,) = client.ask("describe")["cameras"]
    assert np.allclose(answer["poses"], np.outer(TIMES_S, [10 / 3, 0, 0]))
    assert np.array_equal(planner.seen.images["front"], image[::-1])
    assert planner.seen.cameras["front"].to_json() == described == front.to_json()
    assert planner.seen.history[0].pose.tolist() == [-1, 0, 0]


def test_bad_requests_are_answered_and_the_connection_lives_on(monkeypatch):
    monkeypatch.setattr("ipad_agent.server.service._ROUTE_PATIENCE_S", 0.01)
    route, readings = left_turn()
    moved = [route[0], {**route[1], "y": 185}]
    with clients_of(TurnsToTheTarget(), 2) as (client, other):
        for request, fields, message in [
            ("fly", {}, "refuses a request"),
            ("plan", {"observation": {**STANDING, "velocity_mps": [math.nan, 0]}}, "velocity_mps"),
            ("plan", {"observation": {**STANDING, "images": {"x": RED_BGRA}}}, "x image must be"),
            ("step", {"timestamp": 0, "readings": readings}, "one `start`"),
            ("start", {"route": moved}, "30 m from its world points"),
        ]:
            with pytest.raises(ServerError, match=message):
                client.ask(request, **fields)
        client.ask("start", route=route)
        with pytest.raises(ServerError, match="driving another route"):
            other.ask("start", route=route)
        with pytest.raises(ServerError, match="camera_front must be"):
            client.ask("step", timestamp=0, readings={**readings, "camera_front": RED_BGRA[1:]})


def received(content):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(content)
        theirs.shutdown(socket.SHUT_WR)
        return Channel(ours).receive()


def framed(text, data=b"", version=1):
    return struct.pack("<4sIII", b"IPAD", version, len(text), len(data)) + text + data


def test_a_message_of_the_first_release_is_still_understood():
    kept = Path(__file__).parents[1] / "formats/protocol_v1.bin"
    step = parse_request(received(kept.read_bytes()))
    assert (step.timestamp, step.readings.imu[2], step.readings.speedometer.speed) == (
        0.05,
        9.81,
        5,
    )
    assert step.readings.camera_front.tolist() == [[[0, 0, 255, 255]] * 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "does not speak"),
        (framed(b"{}", version=2), "same release"),
        (struct.pack("<4sIII", b"IPAD", 1, 2, 2**32 - 1), "may hold"),
        (framed(b"[]"), "JSON object"),
        (framed(b"[" * 50_000), "damaged"),
        (framed(b'{"a": {"$array": ["|O", [1], 0]}}', bytes(8)), "damaged"),
        (framed(b'{"a": {"$array": ["<f8", [2], 0]}}', bytes(8)), "damaged"),
        (framed(b'{"a": {"$array": ["<f8", [1], -8]}}', bytes(8)), "damaged"),
        (framed(b'{"a": {"$array": ["<f8", [1], 8]}}'), "damaged"),
        (framed(b'{"a": {"$array": ["<f8", [1], 0]}}'), "damaged"),
        (framed(b'{"a": {"$shared": ["|u1", [8], 0]}}', bytes(8)), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_message_is_refused(content, message):
    with pytest.raises(ProtocolError, match=message):
        received(content)


@settings(max_examples=40)
@given(st.lists(arrays(st.sampled_from(["u1", "f4", "f8", "i8"]), array_shapes(min_side=0))))
@example([np.full((2, 3), number, np.uint8) for number in range(9)])  # Not all of them fit.
@pytest.mark.parametrize("lent_bytes", [0, 20])
def test_arrays_arrive_unchanged(lent_bytes, sent):
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryFile() as memory:
        receiver, sender = Channel(ours), Channel(theirs)
        memory.truncate(lent_bytes)
        receiver.send({}, lend=memory.fileno() if lent_bytes else None)
        sender.receive(borrow=True)
        sender.send({"arrays": [array.T for array in sent]})
        for array, arrived in zip(sent, receiver.receive()["arrays"], strict=True):
            assert np.array_equal(array.T.ravel(), np.ravel(arrived), equal_nan=True)


@settings(max_examples=200)
@given(st.integers(0, 60), st.binary(min_size=1, max_size=2))
def test_a_damaged_message_is_read_or_refused(place, damage):
    text = b'{"a": {"$array": ["<f8", [2, 1], 0]}}'
    whole = framed(text, bytes(16))
    try:
        assert isinstance(received(whole[:place] + damage + whole[place + len(damage) :]), dict)
    except ProtocolError as error:
        assert str(error)
    except ConnectionResetError:
        assert place < 16  # Only a header can promise more than there is.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/tmp/s", ("/tmp/s", "")),
        ("127.0.0.1:9+one+two", ("127.0.0.1:9", "two")),
        (
            "/c++/s+RouteScenario_1_rep0_x+RouteScenario_2_rep0_y",
            ("/c++/s", "RouteScenario_2_rep0_y"),
        ),
    ],
)
def test_the_growing_setup_text(text, expected):
    assert split_setup_text(text) == expected


@pytest.mark.parametrize("origin", [(0.0, 0.0), (41.09375, -81.59375), (-33.9, 151.2)])
@pytest.mark.parametrize("version", ["0.9.15", "0.9.16"])
@pytest.mark.parametrize("start_y", [0.0, 1.75, -6000.0])
def test_localisation_even_where_the_two_conventions_look_alike(origin, version, start_y):
    """The car starts in a parking lane 3.5 m beside the route, drives along it, and turns off."""
    planned = np.array([[4000.0, start_y], [4050.0, start_y]])
    fixes = np.array([gnss_of("0.9.15", origin)(x, -y) for x, y in planned])
    fitted = fit_origin(fixes, planned)
    assert np.degrees(fitted) == pytest.approx(origin, abs=1e-9)
    localiser, gnss = Localiser(fitted, planned[0]), gnss_of(version, origin)
    moves = np.array([[0.4, 0.0]] * 60 + [[0.0, 0.4]] * 100)
    path = planned[0] + (0, -3.5) + moves.cumsum(0)
    rng = np.random.default_rng(1)
    found = [
        localiser.update(move, rng.normal(gnss(x, -y), 5e-6))
        for move, (x, y) in zip(moves, path, strict=True)
    ]
    assert np.hypot(*(found - path).T)[75:].max() < 0.4


def test_gnss_of_an_unknown_convention_is_refused():
    with pytest.raises(InputError, match="from the route's start"):
        Localiser(np.zeros(2), np.zeros(2)).update(np.zeros(2), np.array([0.01, 0.0]))


@given(st.floats(-179, 179), st.floats(-85, 85), st.floats(-179, 179))
@settings(max_examples=30)
def test_mounts_are_carlas_own_transforms(roll, pitch, yaw):
    transform = carla.Transform(carla.Location(0.8, -0.5, 1.6), carla.Rotation(pitch, yaw, roll))
    pose = ego_from_camera(transform.get_matrix())
    assert pose[:3, 3] == pytest.approx([2.2, 0.5, 1.6])
    expected = {"x": 0.8, "y": -0.5, "z": 1.6, "roll": roll, "pitch": pitch, "yaw": yaw}
    assert mount_of(Camera("any", 1, 1, np.eye(3), pose)) == pytest.approx(expected, abs=1e-3)


def test_rigs_that_carla_cannot_mount_are_refused():
    def declare(*cameras):
        planner = Scripted()
        planner.cameras = cameras
        return sensors_for(planner)

    assert declare(camera("nose", (3.9, 0, 1.6)))[0]["x"] == pytest.approx(2.5)
    with pytest.raises(InputError, match="allows 3 m"):
        declare(camera("tail", (-1.2, 0, 1.6)))
    with pytest.raises(InputError, match="allows 8 cameras"):
        declare(*(camera(str(number), (2, 0, 1.6)) for number in range(9)))
    navsim = np.array([[1545.0, 0, 960], [0, 1545, 560], [0, 0, 1]])
    with pytest.raises(InputError, match="trained on NAVSIM"):
        declare(replace(camera("front", (1.7, 0, 1.5)), width=1920, height=1080, intrinsic=navsim))


def test_the_server_refuses_a_planner_with_a_bad_declaration():
    done = ipad("serve", "--planner", "tests.carla.planners:Misdeclared")
    assert done.returncode == 2
    assert "history_s must be a tuple" in done.stderr


def test_the_socket_is_private_and_replaces_only_a_dead_servers():
    with short_folder() as folder:
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(folder / "s"))
        (folder / "file").write_text("kept")
        with listen(folder / "s", None):
            assert stat.S_IMODE((folder / "s").stat().st_mode) == 0o600
            for taken in ("s", "file", "x" * 200):
                with pytest.raises(InputError), listen(folder / taken, None):
                    pass
            assert (folder / "s").is_socket()
        assert [path.read_text() for path in folder.iterdir()] == ["kept"]
        with pytest.raises(ServerError, match="Start `ipad serve`"):
            Client(str(folder / "s"))


def test_serving_on_loopback_with_a_seed():
    with served("--planner", "tests.carla.planners:Scripted", "--port", 0, "--seed", 4) as address:
        assert address.startswith("127.0.0.1:")
        client = Client(address)
        assert client.ask("plan", observation=STANDING)["poses"][1] == [4, 0, 0]
        assert client.ask("plan", observation=STANDING, seed=6)["poses"][1] == [6, 0, 0]
    with pytest.raises(ServerError, match="has gone"):
        client.ask("describe")
    client.close()


def test_a_port_answers_only_those_with_its_token(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    planner = TurnsToTheTarget()
    with listen(None, 0) as (listener, address), token_for(listener) as token:

        def attend():
            for _ in range(4):
                with listener.accept()[0] as connection:
                    Service(planner).converse(connection, token)

        threading.Thread(target=attend, daemon=True).start()
        (file,) = tmp_path.rglob("*.token")
        assert (file.stat().st_mode & 0o777, token in address) == (0o600, False)
        with socket.create_connection(listener.getsockname()) as connection:
            channel = Channel(connection)
            channel.send({"request": "plan", "observation": STANDING})
            assert "needs its token" in channel.receive()["error"]
        assert not hasattr(planner, "seen")
        with closing(Client(address)) as client:
            assert client.ask("plan", observation=STANDING)["dt_s"] == 0.5

        monkeypatch.setenv("HOME", str(tmp_path / "another user"))
        with pytest.raises(ServerError, match="IPAD_SERVER_TOKEN"):
            Client(address)
        monkeypatch.setenv("IPAD_SERVER_TOKEN", token)
        Client(address).close()
    assert not file.exists()


def test_the_agents_file_is_python_3_7():
    path = Path(ipad("serve", "--print-agent").stdout.strip())
    module = ast.parse(path.read_text(), feature_version=(3, 7))
    assert "get_entry_point" in [getattr(node, "name", None) for node in module.body]
