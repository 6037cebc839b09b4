"""Calls that make, move and ask about actors, singly or in a batch."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Callable

from ipad_sim.core.dynamics import curvature
from ipad_sim.core.errors import InputError
from ipad_sim.emulator import registry
from ipad_sim.emulator.registry import command, query
from ipad_sim.emulator.session import Session
from ipad_sim.emulator.wire import (
    Placement,
    Wire,
    read_number,
    read_transform,
    read_vector,
    write_vector,
)
from ipad_sim.emulator.world import MASS_KG
from ipad_sim.emulator.world_calls import set_traffic_light_state
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world.lag import FITTED_TYRES
from ipad_sim.world.state import Lamp

_LAMPS_BY_BIT = {
    8: Lamp.BRAKE,
    16: Lamp.RIGHT_INDICATOR,
    32: Lamp.LEFT_INDICATOR,
    64: Lamp.REVERSE,
}
_SIDES_BY_DOOR = {0: [LEFT], 1: [RIGHT], 2: [LEFT], 3: [RIGHT], 6: [LEFT, RIGHT]}
"""Front left, front right, rear left, rear right, and all. A side has one door here."""
_WHEELBASE_SHARE, _TRACK_SHARE, _WHEEL_RADIUS_M = 0.585, 0.87, 0.355


@query
def get_spectator(session: Session) -> Wire:
    return session.world.spectator.write()


@query
def get_actors_by_id(session: Session, ids: list[int]) -> Wire:
    actors = session.world.actors
    return [actors[actor_id].write() for actor_id in ids if actor_id in actors]


@query
def get_actor_bounding_box(session: Session, actor_id: int) -> Wire:
    return session.world.actor(actor_id).box


@query
def spawn_actor(session: Session, description: Wire, transform: Wire) -> Wire:
    return session.world.spawn(description, read_transform(transform)).write()


@query
def spawn_actor_with_parent(
    session: Session, description: Wire, transform: Wire, parent_id: int, *attachment: Wire
) -> Wire:
    """Every attachment is rigid."""
    return session.world.spawn(description, read_transform(transform), parent_id).write()


@query
def destroy_actor(session: Session, actor_id: int) -> bool:
    session.world.destroy(session.world.actor(actor_id))
    return True


@command
def set_actor_transform(session: Session, actor_id: int, transform: Wire) -> None:
    session.world.move(session.world.actor(actor_id), read_transform(transform))


@command
def set_actor_location(session: Session, actor_id: int, location: Wire) -> None:
    actor = session.world.actor(actor_id)
    rotation = (actor.placement if actor.body else actor.offset)[3:]
    session.world.move(actor, Placement(*read_vector(location), *rotation))


@command
def set_actor_simulate_physics(session: Session, actor_id: int, enabled: bool) -> None:
    if body := session.world.actor(actor_id).body:
        body.physics = bool(enabled)


@command
def set_actor_target_velocity(session: Session, actor_id: int, velocity: Wire) -> None:
    if body := session.world.actor(actor_id).body:
        body.set_velocity(read_vector(velocity)[:2])


@command
def set_actor_target_angular_velocity(session: Session, actor_id: int, degrees: Wire) -> None:
    if body := session.world.actor(actor_id).body:
        body.set_yaw_rate(-math.radians(read_vector(degrees)[2]))


@command
def enable_actor_constant_velocity(session: Session, actor_id: int, velocity: Wire) -> None:
    if body := session.world.actor(actor_id).body:
        body.hold_velocity(read_vector(velocity)[:2], own_frame=True)


@command
def disable_actor_constant_velocity(session: Session, actor_id: int) -> None:
    if body := session.world.actor(actor_id).body:
        body.release_velocity()


@command
def set_actor_autopilot(session: Session, actor_id: int, enabled: bool) -> None:
    """The client tells its Traffic Manager itself."""
    session.world.actor(actor_id)


@command
def apply_control_to_vehicle(session: Session, actor_id: int, control: Wire) -> None:
    session.world.controls.give(session.world.actor(actor_id).body_of("vehicle"), control)


@command
def apply_control_to_walker(session: Session, actor_id: int, control: Wire) -> None:
    direction, speed_mps, _ = control
    x, y, _ = read_vector(direction)
    length = max(math.hypot(x, y), 1.0)  # As in Unreal, a longer direction adds no speed.
    body = session.world.actor(actor_id).body_of("walker")
    body.walk((x / length, y / length), read_number(speed_mps))


@query
def get_vehicle_light_state(session: Session, actor_id: int) -> Wire:
    return [session.world.light_bits.get(session.world.actor(actor_id).id, 0)]


@query
def get_vehicle_light_states(session: Session) -> Wire:
    return list(session.world.light_bits.items())


@command
def set_vehicle_light_state(session: Session, actor_id: int, state: Wire) -> None:
    (bits,), actor = state, session.world.actor(actor_id)
    actor.body_of("vehicle").lamps = _lamps_of(bits)
    session.world.light_bits[actor.id] = bits & 0xFFFFFFFF


@lru_cache
def _lamps_of(bits: int) -> Lamp:
    return Lamp(sum(lamp for bit, lamp in _LAMPS_BY_BIT.items() if bits & bit))


@command
def open_vehicle_door(session: Session, actor_id: int, door: int) -> None:
    for side in _SIDES_BY_DOOR.get(door, ()):
        session.world.actor(actor_id).body_of("vehicle").open_door(side)


@command
def close_vehicle_door(session: Session, actor_id: int, door: int) -> None:
    for side in _SIDES_BY_DOOR.get(door, ()):
        session.world.actor(actor_id).body_of("vehicle").close_door(side)


@query
def get_physics_control(session: Session, actor_id: int) -> Wire:
    """The wheels' places and their lock follow from the vehicle. The rest is nominal."""
    actor = session.world.actor(actor_id)
    length_m, width_m, _ = actor.body_of("vehicle").body.size_m
    frame, wheelbase_m = actor.placement.matrix, _WHEELBASE_SHARE * length_m
    lock_deg = math.degrees(math.atan(FITTED_TYRES.gain * curvature(1.0) * wheelbase_m))
    wheels = []
    for ahead, left in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        hub = ahead * wheelbase_m / 2, left * _TRACK_SHARE * width_m / 2, _WHEEL_RADIUS_M, 1.0
        position_cm = write_vector((100 * frame @ hub).tolist())
        friction, damping, torques, stiffnesses = 3.5, 0.25, (1500.0, 3000.0), (2.0, 17.0, 1000.0)
        steering, radius_cm = lock_deg * (ahead > 0), 100 * _WHEEL_RADIUS_M
        wheels.append([friction, damping, steering, radius_cm, *torques, *stiffnesses, position_cm])
    engine = [[[0.0, 500.0], [5000.0, 500.0]], 5000.0, 1.0, 0.15, 2.0, 0.35]
    gearbox = [True, 0.5, 10.0, 4.0, [[1.0, 0.5, 0.65]]]
    drag, centre_of_mass, steering_curve = 0.3, [0.0, 0.0, 0.0], [[0.0, 1.0], [120.0, 1.0]]
    return [*engine, *gearbox, MASS_KG, drag, centre_of_mass, steering_curve, wheels, False]


def _set_walker_state(session: Session, actor_id: int, transform: Wire, speed_mps: float) -> None:
    placement = read_transform(transform)
    set_actor_transform(session, actor_id, transform)
    direction = math.cos(placement.heading), math.sin(placement.heading)
    session.world.actor(actor_id).body_of("walker").walk(direction, read_number(speed_mps))


def _set_light_bits(session: Session, actor_id: int, bits: int) -> None:
    set_vehicle_light_state(session, actor_id, [bits])


_SPAWN, _CONTROL = 0, 2
_BATCH_COMMANDS: dict[int, Callable[..., Wire] | str] = {
    1: destroy_actor,
    _CONTROL: apply_control_to_vehicle,
    3: "ApplyVehicleAckermannControl",
    4: apply_control_to_walker,
    5: "ApplyVehiclePhysicsControl",
    6: set_actor_transform,
    7: _set_walker_state,
    8: set_actor_target_velocity,
    9: set_actor_target_angular_velocity,
    10: "ApplyImpulse",
    11: "ApplyForce",
    12: "ApplyAngularImpulse",
    13: "ApplyTorque",
    14: set_actor_simulate_physics,
    15: "SetEnableGravity",
    16: set_actor_autopilot,
    17: "ShowDebugTelemetry",
    18: _set_light_bits,
    19: set_actor_location,
    21: set_traffic_light_state,
}
"""By CARLA's index: the handler, or the name of a command that we lack."""


def apply_batch(session: Session, commands: list[Wire], tick: bool) -> Wire:
    """Each command has its own result, and a failure does not stop the rest."""
    results = []
    vehicles, give = session.world.vehicles, session.world.controls.give
    for each in commands:
        try:  # Nearly all are sound controls, so those take a short way.
            ((index, (actor_id, control)),) = each
            if index == _CONTROL:
                give(vehicles[actor_id], control)
                results.append(((1, actor_id),))
                continue
        except registry.BAD_CALL:
            pass
        results.append(_attempt(session, each))
    if tick:
        session.tick()
    return results


def _attempt(session: Session, batch_command: Wire, new_id: int = 0) -> Wire:
    """`new_id` is for a command that follows a spawn, and names no actor itself."""
    try:
        ((index, fields),) = batch_command
        if index == _SPAWN and not new_id:
            description, transform, parent, *_, follow_ups = fields
            parent_id = parent[1] if parent[0] else 0
            actor = session.world.spawn(description, read_transform(transform), parent_id)
            for follow_up in follow_ups:
                _attempt(session, follow_up, actor.id)
            return registry.with_value(actor.id)
        handler = _BATCH_COMMANDS.get(index, f"number {index}")
        if isinstance(handler, str):
            registry.note_lack(session, lack := f"The emulator lacks the batch command {handler}.")
            raise InputError(lack)
        actor_id = new_id or fields[0]
        handler(session, actor_id, *fields[1:])
        return registry.with_value(actor_id)
    except registry.BAD_CALL as error:
        return registry.without_value(registry.explain("A batch command", error))


# Its result alone is not wrapped, so it has no way to fail as a whole.
registry.CALLS["apply_batch"] = registry.Call(apply_batch, list, lambda reason: [])
