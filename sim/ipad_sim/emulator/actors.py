"""An actor as clients know it: a body of the Simulation, or a mere place such as a sensor's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from ipad_sim.core.errors import InputError
from ipad_sim.emulator.streams import Stream
from ipad_sim.emulator.tags import Tag
from ipad_sim.emulator.wire import ORIGIN, Placement, Wire
from ipad_sim.world.actors import Actor
from ipad_sim.world.state import ActorKind

_PLACE_OF = itemgetter("x", "y", "z", "heading", "pitch_rad")


class ActorGone(InputError):
    """Scripts and the Traffic Manager address destroyed actors all the time."""


@dataclass(eq=False)
class CarlaActor:
    """One entry of the world's list.

    Attributes:
        description: As the client sent it: a number, the blueprint's id, and the attributes.
        box: In the actor's frame. For a light or a sign it is the trigger volume.
        offset: Where an actor without a body is: in its parent's frame, or else the world's.
    """

    id: int
    description: Wire
    box: Wire
    tag: Tag = Tag.NONE
    body: Actor | None = None
    parent: CarlaActor | None = None
    offset: Placement = ORIGIN
    stream: Stream | None = None

    @cached_property
    def type_id(self) -> str:
        return str(self.description[1])

    @property
    def attributes(self) -> dict[str, str]:
        return {name: value for name, _, value in self.description[2]}

    @property
    def depth(self) -> int:
        """How many attachments lie between it and the world."""
        return self.parent.depth + 1 if self.parent else 0

    @property
    def placement(self) -> Placement:
        """Of CARLA's origin for it: the middle of a walker, and the underside of anything else."""
        if body := self.body:
            x, y, z, heading, pitch_rad = map(float, _PLACE_OF(body.row))
            return Placement(x, y, z + self._origin_m, heading, pitch_rad)
        if self.parent:
            return self.parent.placement.carrying(self.offset)
        return self.offset

    def move_to(self, placement: Placement) -> None:
        if self.body:
            self.body.move_to(placement.pose, placement.z - self._origin_m, placement.pitch)
        else:
            self.offset = placement

    def body_of(self, family: str) -> Actor:
        """Its body, if it is a `vehicle` or a `walker` as the call needs."""
        if self.body is None or not self.type_id.startswith(family):
            raise InputError(f"Actor {self.id} is no {family}.")
        return self.body

    def write(self) -> Wire:
        parent_id = self.parent.id if self.parent else 0
        tags, token = bytes([self.tag] if self.tag else []), self.stream and self.stream.token
        return [self.id, parent_id, self.description, self.box, tags, token or b""]

    @cached_property
    def _origin_m(self) -> float:
        is_walker = self.body and self.body.kind is ActorKind.WALKER
        return float(self.box[1][2]) if is_walker else 0.0
