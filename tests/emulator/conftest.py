"""The genuine client from PyPI, connected to one `ipad emulate` for all tests."""

from importlib.metadata import version

import pytest

from tests.emulator.serving import emulating


@pytest.fixture(scope="session")
def carla():
    return pytest.importorskip("carla")


@pytest.fixture(scope="session")
def port(carla):
    with emulating(version("carla"), "--town", "Millbrook") as port:
        yield port


@pytest.fixture(scope="session")
def client(carla, port):
    client = carla.Client("127.0.0.1", port)
    client.set_timeout(300)  # The first tick of each kind may compile kernels.
    return client


@pytest.fixture
def world(carla, client):
    """A new episode in Millbrook, synchronous at 20 Hz."""
    settings = carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05)
    client.get_world().apply_settings(settings)
    return client.load_world("Millbrook", reset_settings=False)


@pytest.fixture
def spawn(carla, world):
    """`spawn(blueprint, x, y, z, yaw=..., to=parent, **attributes)`, in CARLA's frame.

    Millbrook is level at z = 0. A straight lane runs along y = 1.75 from x = 250 to 380.
    """

    def make(name, x=0.0, y=0.0, z=0.0, *, yaw=0.0, pitch=0.0, roll=0.0, to=None, **attributes):
        blueprint = world.get_blueprint_library().find(name)
        for key, value in attributes.items():
            blueprint.set_attribute(key, str(value))
        place = carla.Transform(carla.Location(x, y, z), carla.Rotation(pitch, yaw, roll))
        return world.spawn_actor(blueprint, place, *[to] * (to is not None))

    return make
