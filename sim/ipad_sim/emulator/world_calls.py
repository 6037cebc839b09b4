"""Calls about the episode, the town, the weather, the lights and the Traffic Manager."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.emulator import rays
from ipad_sim.emulator.blueprints import write_library
from ipad_sim.emulator.registry import command, query
from ipad_sim.emulator.roadside import Post
from ipad_sim.emulator.session import Session, Settings
from ipad_sim.emulator.state import LIGHTS_BY_STATE
from ipad_sim.emulator.tags import Tag
from ipad_sim.emulator.towns import MAPS_FOLDER
from ipad_sim.emulator.wire import (
    Wire,
    read_number,
    read_vector,
    write_box,
    write_vector,
)
from ipad_sim.emulator.world import WeatherParameters
from ipad_sim.maps.library import available_towns
from ipad_sim.world.state import Light

_HEADS = {Tag.TRAFFIC_LIGHT: (2.7, (0.3, 0.45, 1.2)), Tag.TRAFFIC_SIGN: (2.2, (0.7, 0.08, 0.7))}
"""The height of each one's middle, and its size, as in a recorded clip of Town02."""


@query
def version(session: Session) -> str:
    return session.dialect.version


@query
def get_episode_info(session: Session) -> Wire:
    return [session.episode_id, [session.state_stream.token]]


@query
def get_sensor_token(session: Session, stream_number: int) -> Wire:
    if not (stream := session.streams.by_number.get(stream_number)):
        raise InputError("That sensor has been destroyed.")
    stream.expect()
    return [stream.token]


@query
def get_episode_settings(session: Session) -> Wire:
    return session.settings


@query
def set_episode_settings(session: Session, settings: Wire) -> int:
    session.settings = Settings.read(settings)
    return session.frame


@query
def tick_cue(session: Session) -> int:
    return session.tick()


@command
def load_new_episode(session: Session, town: str, reset_settings: bool, layers: int) -> None:
    session.load(town)
    if reset_settings:
        session.settings = Settings()


@command
def copy_opendrive_to_file(session: Session, opendrive: str, mesh_parameters: Wire) -> None:
    session.receive_town(opendrive)


@query
def get_available_maps(session: Session) -> list[str]:
    return [f"/Game/{MAPS_FOLDER}/{name}" for name in available_towns(session.towns)]


@query
def get_map_info(session: Session) -> Wire:
    return [f"{MAPS_FOLDER}/{session.town_name}", session.world.served.spawn_points]


@query
def get_map_data(session: Session) -> str:
    return session.world.served.opendrive


@query
def get_actor_definitions(session: Session) -> Wire:
    return write_library(session.dialect)


@query
def get_weather_parameters(session: Session) -> Wire:
    return session.world.weather


@command
def set_weather_parameters(session: Session, weather: Wire) -> None:
    session.world.weather = WeatherParameters(*map(read_number, weather))


# There is no scenery, so there are none of these to list, and nothing for the rest to act on.


@query
def get_required_files(session: Session, folder: str) -> list[str]:
    return []


@query
def query_lights_state(session: Session, client: str) -> Wire:
    return []


@query
def get_environment_objects(session: Session, tag: int) -> Wire:
    return []


@query
def get_names_of_all_objects(session: Session) -> list[str]:
    return []


@command
def enable_environment_objects(session: Session, ids: list[int], enable: bool) -> None:
    pass


@command
def load_map_layer(session: Session, layers: int) -> None:
    pass


@command
def unload_map_layer(session: Session, layers: int) -> None:
    pass


@command
def update_lights_state(session: Session, client: str, lights: Wire, leaving: bool) -> None:
    pass


@command
def update_day_night_cycle(session: Session, client: str, active: bool) -> None:
    pass


@query
def get_all_level_BBs(session: Session, tag: int) -> Wire:
    """Of the town's own objects, which are the heads of its lights and the plates of its signs."""
    served = session.world.served
    on_posts = [sign for sign in served.stop_signs if sign.signal_id]
    posts = [*served.lights, *on_posts, *served.speed_signs]
    return [_head_of(post) for post in posts if tag in (post.tag, Tag.ANY)]


def _head_of(post: Post) -> Wire:
    height_m, size_m = _HEADS[post.tag]
    return write_box(post.placement._replace(z=post.placement.z + height_m), size_m)


@query
def project_point(session: Session, start: Wire, direction: Wire, range_m: float) -> Wire:
    points = _ray(session, np.array(read_vector(start)), np.array(read_vector(direction)), range_m)
    return [True, points[0]] if points else [False, [[0.0, 0.0, 0.0], Tag.NONE]]


@query
def cast_ray(session: Session, start: Wire, end: Wire) -> Wire:
    origin, goal = read_vector(start), read_vector(end)
    return _ray(session, np.array(origin), np.subtract(goal, origin), math.dist(origin, goal))


def _ray(session: Session, start: Floats, direction: Floats, range_m: float) -> list[Wire]:
    """The labelled points along a ray, the nearest first."""
    if not direction.any() or read_number(range_m) <= 0:
        return []
    direction, world = direction / np.linalg.norm(direction), session.world
    hits = rays.actor_hits(world.actors.values(), start, direction, range_m)
    if ground := rays.ground_hit(world.served.town, start, direction, range_m):
        hits = sorted([*hits, ground], key=lambda hit: hit.distance_m)
    return [[write_vector((start + hit.distance_m * direction).tolist()), hit.tag] for hit in hits]


# Traffic lights


@command
def set_traffic_light_state(session: Session, actor_id: int, colour: int) -> None:
    if not 0 <= colour < len(LIGHTS_BY_STATE):
        raise InputError("A traffic light is red, yellow, green or off.")
    world = session.world
    world.simulation.signals.set_colour(world.light(actor_id), LIGHTS_BY_STATE[colour])


@command
def set_traffic_light_green_time(session: Session, actor_id: int, seconds: float) -> None:
    _set_duration(session, actor_id, Light.GREEN, seconds)


@command
def set_traffic_light_yellow_time(session: Session, actor_id: int, seconds: float) -> None:
    _set_duration(session, actor_id, Light.YELLOW, seconds)


@command
def set_traffic_light_red_time(session: Session, actor_id: int, seconds: float) -> None:
    _set_duration(session, actor_id, Light.RED, seconds)


def _set_duration(session: Session, actor_id: int, colour: Light, seconds: float) -> None:
    session.world.simulation.signals.set_duration(session.world.light(actor_id), colour, seconds)
    session.world.light_records.refresh()


@command
def freeze_all_traffic_lights(session: Session, frozen: bool) -> None:
    session.world.simulation.signals.frozen = bool(frozen)
    session.world.light_records.refresh()


@command
def reset_all_traffic_lights(session: Session) -> None:
    session.world.simulation.signals.restart()


@command
def reset_traffic_light_group(session: Session, actor_id: int) -> None:
    world = session.world
    world.simulation.signals.restart(int(world.served.town.lights.groups[world.light(actor_id)]))


@query
def get_group_traffic_lights(session: Session, actor_id: int) -> Wire:
    world = session.world
    groups = world.served.town.lights.groups
    return world.light_ids[groups == groups[world.light(actor_id)]].tolist()


@query
def get_light_boxes(session: Session, actor_id: int) -> Wire:
    return [_head_of(session.world.served.lights[session.world.light(actor_id)])]


# A Traffic Manager runs in the client that first asks for it. Others find it through these.


@query
def is_traffic_manager_running(session: Session, port: int) -> bool:
    return port in session.traffic_managers


@query
def get_traffic_manager_running(session: Session, port: int) -> Wire:
    return [session.traffic_managers[port], port] if port in session.traffic_managers else ["", 0]


@query
def add_traffic_manager_running(session: Session, place: Wire) -> bool:
    address, port = place
    is_new = port not in session.traffic_managers
    session.traffic_managers.setdefault(port, address)
    return is_new


@query
def destroy_traffic_manager(session: Session, port: int) -> bool:
    return session.traffic_managers.pop(port, None) is not None
