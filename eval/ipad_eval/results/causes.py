"""What went wrong on a route or in a scene, in a few words."""

from enum import Enum

from ipad_sim.episode.records import Infraction, RouteRecord, Status


class Cause(str, Enum):
    """The values are what reports show and baselines store."""

    VEHICLE_COLLISION = "vehicle collision"
    PEDESTRIAN_COLLISION = "pedestrian collision"
    OBJECT_COLLISION = "object collision"
    RED_LIGHT = "red light"
    STOP_SIGN = "stop sign"
    OUTSIDE_LANES = "outside its lanes"
    DID_NOT_YIELD = "did not yield"
    SCENARIO_TIMEOUT = "scenario timed out"
    LEFT_THE_ROUTE = "left the route"
    BLOCKED = "blocked"
    ROUTE_TIMEOUT = "route timed out"
    NOT_COMPLETED = "not completed"

    AT_FAULT_COLLISION = "at-fault collision"
    HIT_A_ROAD_USER = "hit a road user"
    OFF_ROAD = "left the drivable area"
    WRONG_DIRECTION = "wrong direction"
    UNSCORED_WRONG_DIRECTION = "wrong direction, which PDMS does not score"
    NEAR_COLLISION = "near collision"


COLLISIONS = frozenset(
    {
        Cause.VEHICLE_COLLISION,
        Cause.PEDESTRIAN_COLLISION,
        Cause.OBJECT_COLLISION,
        Cause.AT_FAULT_COLLISION,
    }
)

CAUSES = {
    Infraction.COLLISION_VEHICLE: Cause.VEHICLE_COLLISION,
    Infraction.COLLISION_PEDESTRIAN: Cause.PEDESTRIAN_COLLISION,
    Infraction.COLLISION_LAYOUT: Cause.OBJECT_COLLISION,
    Infraction.RED_LIGHT: Cause.RED_LIGHT,
    Infraction.STOP_SIGN: Cause.STOP_SIGN,
    Infraction.OUTSIDE_LANES: Cause.OUTSIDE_LANES,
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: Cause.DID_NOT_YIELD,
    Infraction.SCENARIO_TIMEOUT: Cause.SCENARIO_TIMEOUT,
    Infraction.ROUTE_DEVIATION: Cause.LEFT_THE_ROUTE,
    Infraction.BLOCKED: Cause.BLOCKED,
    Infraction.ROUTE_TIMEOUT: Cause.ROUTE_TIMEOUT,
}

NO_MEASURE_OF_DRIVING = (
    Status.STARTED,
    Status.AGENT_CRASHED,
    Status.AGENT_NOT_SET_UP,
    Status.INVALID_SENSORS,
    Status.SIMULATION_CRASHED,
)


def causes_of(record: RouteRecord) -> tuple[Cause, ...]:
    """Everything that keeps a route from being a success, as often as it happened."""
    causes = [
        cause for kind, cause in CAUSES.items() for _ in record.infractions.get(kind.value, ())
    ]
    return tuple(causes if record.completed else [*causes, Cause.NOT_COMPLETED])


def problem_of(record: RouteRecord) -> str:
    """Why a record, ours or official, is no valid result; empty if it is one."""
    return record.invalid_reason or (
        record.status if record.status in NO_MEASURE_OF_DRIVING else ""
    )
