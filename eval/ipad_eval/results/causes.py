"""What went wrong on a route, in a few words."""

from ipad_sim.episode.records import Infraction, RouteRecord, Status

NOT_COMPLETED = "not completed"
CAUSES = {
    Infraction.COLLISION_VEHICLE: "vehicle collision",
    Infraction.COLLISION_PEDESTRIAN: "pedestrian collision",
    Infraction.COLLISION_LAYOUT: "object collision",
    Infraction.RED_LIGHT: "red light",
    Infraction.STOP_SIGN: "stop sign",
    Infraction.OUTSIDE_LANES: "outside its lanes",
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: "did not yield",
    Infraction.SCENARIO_TIMEOUT: "scenario timed out",
    Infraction.ROUTE_DEVIATION: "left the route",
    Infraction.BLOCKED: "blocked",
    Infraction.ROUTE_TIMEOUT: "route timed out",
}

NO_MEASURE_OF_DRIVING = (
    Status.STARTED,
    Status.AGENT_CRASHED,
    Status.AGENT_NOT_SET_UP,
    Status.INVALID_SENSORS,
    Status.SIMULATION_CRASHED,
)


def causes_of(record: RouteRecord) -> tuple[str, ...]:
    """Everything that keeps a route from being a success."""
    causes = [cause for kind, cause in CAUSES.items() if record.infractions.get(kind.value)]
    return tuple(causes if record.completed else [*causes, NOT_COMPLETED])


def problem_of(record: RouteRecord) -> str:
    """Why a record, ours or official, is no valid result; empty if it is one."""
    return record.invalid_reason or (
        record.status if record.status in NO_MEASURE_OF_DRIVING else ""
    )
