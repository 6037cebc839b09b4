"""One episode as clients see it: the Simulation's bodies, with lights, signs and sensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import msgpack

from ipad_sim.core.errors import InputError
from ipad_sim.emulator import SERVER_NAME, state
from ipad_sim.emulator.actors import ActorGone, CarlaActor
from ipad_sim.emulator.blueprints import (
    COLLISION_SENSOR,
    OBSTACLE_SENSOR,
    AttributeType,
    Blueprint,
    library,
)
from ipad_sim.emulator.controls import Controls
from ipad_sim.emulator.rays import actor_hits
from ipad_sim.emulator.roadside import Post
from ipad_sim.emulator.sensors import Mount, SensorSuite
from ipad_sim.emulator.streams import Buffer, Streams
from ipad_sim.emulator.towns import ServedTown
from ipad_sim.emulator.views import Moment
from ipad_sim.emulator.wire import (
    Dialect,
    Placement,
    Wire,
    read_number,
    write_box,
    write_vector,
)
from ipad_sim.maps.route import Weather
from ipad_sim.world.actors import Actor
from ipad_sim.world.lag import Lag
from ipad_sim.world.simulation import Contact, Simulation
from ipad_sim.world.state import ActorKind
from ipad_sim.world.table import Records

MASS_KG = 1700.0
"""What every vehicle is said to weigh. It scales impulses, and has no part in the motion."""
MAX_DEPTH = 16
MAX_ACTORS = 20_000
"""Besides the town's own."""

_COLLISION_KIND, _OBSTACLE_KIND = 0, 7
_NO_BOX = write_box(Placement(), (0.0, 0.0, 0.0))


class WeatherParameters(NamedTuple):
    """CARLA's, in its order and units. The defaults are a clear noon."""

    cloudiness: float = 5.0
    precipitation: float = 0.0
    precipitation_deposits: float = 0.0
    wind_intensity: float = 10.0
    sun_azimuth_angle: float = 0.0
    sun_altitude_angle: float = 45.0
    fog_density: float = 2.0
    fog_distance: float = 0.75
    fog_falloff: float = 0.1
    wetness: float = 0.0
    scattering_intensity: float = 1.0
    mie_scattering_scale: float = 0.03
    rayleigh_scattering_scale: float = 0.0331
    dust_storm: float = 0.0

    @property
    def drawn(self) -> Weather:
        """The part that cameras show."""
        return Weather(**{field.name: getattr(self, field.name) for field in fields(Weather)})


class World:
    """Actor ids go on from `first_id`, since clients remember those of earlier episodes.

    Attributes:
        actors: By id, the town's own included.
        vehicles: Their bodies, by id.
        light_bits: Each vehicle's `VehicleLightState`, by id.
        lights: The town's index of each traffic light, by actor id.
    """

    def __init__(
        self, served: ServedTown, dialect: Dialect, streams: Streams, first_id: int
    ) -> None:
        self.served, self._streams = served, streams
        self.simulation = Simulation(served.town, first_id=first_id, lag=Lag())
        self.simulation.signals.restart()
        self.controls = Controls()
        self.weather = WeatherParameters()
        self.actors: dict[int, CarlaActor] = {}
        self.vehicles: dict[int, Actor] = {}
        self.light_bits: dict[int, int] = {}
        self._bodiless: dict[int, CarlaActor] = {}
        self._sensors: dict[int, CarlaActor] = {}
        self._suite = SensorSuite(served.town, client=dialect.version)
        self._hero: CarlaActor | None = None

        signature = ["server", AttributeType.STRING + dialect.first_attribute_type, SERVER_NAME]
        description = [0, "spectator", [signature]]
        self.spectator = CarlaActor(self.simulation.new_id(), description, _NO_BOX)
        self.actors[self.spectator.id] = self._bodiless[self.spectator.id] = self.spectator
        light_records = self._put_up(served.lights)
        light_records["pole"] = served.town.lights.phases
        self.light_ids = light_records["id"].astype(int)
        self.lights = {actor_id: light for light, actor_id in enumerate(self.light_ids.tolist())}
        self.light_records = state.LightRecords(light_records, self.simulation.signals)
        self._stop_records = self._put_up(served.stop_signs).tobytes()
        self._speed_records = state.SpeedSignRecords(self._put_up(served.speed_signs), served.town)
        self._last_post_id = max(self.actors)
        self._body_records = state.BodyRecords(self.simulation, self.light_ids)
        self._places: dict[int, Placement] = {}
        self._room = len(self.actors) + MAX_ACTORS

    def actor(self, actor_id: int) -> CarlaActor:
        if found := self.actors.get(actor_id):
            return found
        raise ActorGone(f"unable to find actor {actor_id}: it is not in this episode.")

    def light(self, actor_id: int) -> int:
        if actor_id not in self.lights:
            raise InputError(f"Actor {self.actor(actor_id).id} is no traffic light.")
        return self.lights[actor_id]

    def spawn(self, description: Wire, placement: Placement, parent_id: int = 0) -> CarlaActor:
        """An actor with a parent moves with it, and has no body of its own."""
        number, type_id, attributes = description
        attributes = [[str(name), int(kind), str(value)] for name, kind, value in attributes]
        description = [int(number), type_id, attributes]  # Other clients will have to read it.
        values = {name: value for name, _, value in attributes}
        if type_id not in library():
            raise InputError(f"The emulator has no blueprint {type_id!r}.")
        if len(self.actors) >= self._room:
            raise InputError(f"The emulator holds at most {MAX_ACTORS:,} actors.")
        blueprint = library()[type_id].as_chosen(values)
        parent = self.actor(parent_id) if parent_id else None
        lift_m = 0.0 if type_id.startswith("walker.") else blueprint.size_m[2] / 2
        if parent and parent.depth >= MAX_DEPTH:
            raise InputError(f"Actors can be attached to each other only {MAX_DEPTH} deep.")
        box = write_box(Placement(z=lift_m), blueprint.size_m)
        body = None if parent else self._embody(blueprint, placement)
        actor_id = body.id if body else self.simulation.new_id()
        actor = CarlaActor(actor_id, description, box, blueprint.tag, body, parent, placement)
        if type_id == OBSTACLE_SENSOR:
            _obstacle_range(actor)
        elif type_id.startswith("sensor."):
            self._suite.add(actor_id, type_id, values)
        if type_id.startswith("sensor."):
            actor.stream = self._streams.open()
            self._sensors[actor_id] = actor

        self.actors[actor_id] = actor
        if not body:
            self._bodiless[actor_id] = actor
        elif type_id.startswith("vehicle."):
            self.vehicles[actor_id], self.light_bits[actor_id] = body, 0
            if values.get("role_name") == "hero":
                self._hero = actor
        return actor

    def destroy(self, actor: CarlaActor) -> None:
        """What is attached to it stays where it last was, as in CARLA."""
        if actor.id <= self._last_post_id:
            raise InputError(f"Actor {actor.id}, {actor.type_id}, is part of the town.")
        del self.actors[actor.id]
        self._bodiless.pop(actor.id, None)
        self.vehicles.pop(actor.id, None)
        self.light_bits.pop(actor.id, None)
        if actor is self._hero:
            self._hero = None
        if actor.body:
            self.controls.drop(actor.body)
            actor.body.remove()
        if actor.stream:
            del self._sensors[actor.id]
            self._streams.close(actor.stream)
            if actor.type_id != OBSTACLE_SENSOR:
                self._suite.remove(actor.id)

    def move(self, actor: CarlaActor, placement: Placement) -> None:
        if self.spectator.id < actor.id <= self._last_post_id:
            raise InputError(f"Actor {actor.id}, {actor.type_id}, is part of the town.")
        actor.move_to(placement)

    def close(self) -> None:
        for actor in self._sensors.values():
            if actor.stream:
                self._streams.close(actor.stream)

    def step(self, step_s: float) -> list[Contact]:
        self.simulation.step_s = step_s
        self.controls.apply(self.simulation.fleet)
        contacts = self.simulation.step()
        self._places = {}
        return contacts

    def records(self, streamed_m: float) -> list[Buffer]:
        """Every actor's, after a step. Speed signs over `streamed_m` from a hero are left out."""
        return [
            *[state.place_record(each.id, self._place(each)) for each in self._bodiless.values()],
            self.light_records.encode(),
            self._stop_records,
            self._speed_records.encode(self._place(self._hero) if self._hero else None, streamed_m),
            self._body_records.encode(),
        ]

    def sense(self, frame: int, step_s: float, contacts: list[Contact], *, draw: bool) -> None:
        """Send what the sensors read after a step. Without `draw`, cameras are silent."""
        time_s = self.simulation.time_s
        sensors, mounts = self._sensors, {}
        readings: list[tuple[int, int, Sequence[Buffer]]] = []
        for number, sensor in sensors.items():
            wanted = bool(sensor.stream and sensor.stream.is_wanted)
            if sensor.type_id == COLLISION_SENSOR:
                if wanted and contacts:
                    events = self._collisions(sensor, contacts)
                    readings += [(number, _COLLISION_KIND, [event]) for event in events]
            elif sensor.type_id == OBSTACLE_SENSOR:
                events = self._obstacles(sensor) if wanted else []
                readings += [(number, _OBSTACLE_KIND, [event]) for event in events]
            else:
                wanted &= draw or not sensor.type_id.startswith("sensor.camera.")
                parent_id = sensor.parent.id if sensor.parent else 0
                mounts[number] = Mount(self._place(sensor).matrix, parent_id, wanted)
        if mounts:
            readings += self._suite.read(mounts, self._scene, time_s, step_s)
        for number, kind, payload in readings:
            if stream := sensors[number].stream:
                stream.send(kind, frame, time_s, self._place(sensors[number]), payload)

    def _place(self, actor: CarlaActor) -> Placement:
        """Its `placement` at the end of the step, worked out once."""
        if actor.id not in self._places:
            self._places[actor.id] = (
                self._place(actor.parent).carrying(actor.offset)
                if actor.parent
                else actor.placement
            )
        return self._places[actor.id]

    def _scene(self) -> tuple[Moment, Weather]:
        """Sensors know a body by its actor's id and tag, and a door by its car's."""
        simulation = self.simulation
        owners = {n: self.actors[(body.parent or body).id] for n, body in simulation.actors.items()}
        identities = {number: (owner.id, int(owner.tag)) for number, owner in owners.items()}
        moment = Moment(
            simulation.town, simulation.snapshot(), simulation.signals.lights, identities
        )
        return moment, self.weather.drawn

    def _put_up(self, posts: list[Post]) -> Records:
        ids = [self.simulation.new_id() for _ in posts]
        for number, post in zip(ids, posts):
            description = [0, post.type_id, []]
            self.actors[number] = CarlaActor(
                number, description, post.trigger, post.tag, offset=post.placement
            )
        return state.post_records(ids, posts)

    def _embody(self, blueprint: Blueprint, placement: Placement) -> Actor | None:
        """As in CARLA, a prop appears wherever it is put, and stays there."""
        if not (body := blueprint.body):
            return None
        if blueprint.id.startswith("static."):
            return self.simulation.place(
                body, placement.pose, placement.z, pitch_rad=placement.pitch
            )
        underside_m = placement.z - (body.kind is ActorKind.WALKER) * body.size_m[2] / 2
        if self.simulation.overlapping(body, placement.pose, underside_m):
            raise InputError("Spawn failed because of collision at spawn position")
        actor = self.simulation.spawn(body, placement.pose, underside_m)
        actor.automatic_lamps = False
        return actor

    def _collisions(self, sensor: CarlaActor, contacts: list[Contact]) -> list[bytes]:
        events = []
        for contact in contacts:
            first, second = (self.actors[(body.parent or body).id] for body in contact[:2])
            for own, other, sign in ((first, second, 1), (second, first, -1)):
                if own is sensor.parent:
                    push = sign * MASS_KG * contact.closing_mps
                    impulse = write_vector([push * contact.normal[0], push * contact.normal[1], 0])
                    events.append(msgpack.packb([own.write(), other.write(), impulse]))
        return events

    def _obstacles(self, sensor: CarlaActor) -> list[bytes]:
        frame = sensor.placement.matrix
        only_dynamics = sensor.attributes.get("only_dynamics", "").lower() == "true"
        others = (
            actor
            for actor in self.actors.values()
            if actor is not sensor.parent
            and not (only_dynamics and actor.type_id.startswith("static."))
        )
        hits = actor_hits(others, frame[:3, 3], frame[:3, 0], *_obstacle_range(sensor))
        return [
            msgpack.packb([sensor.write(), hit.actor.write(), hit.distance_m])
            for hit in hits[:1]
            if hit.actor
        ]


def _obstacle_range(sensor: CarlaActor) -> tuple[float, float]:
    """How far an obstacle sensor looks, and its beam's radius."""
    values = sensor.attributes
    return read_number(float(values["distance"])), read_number(float(values["hit_radius"]))
