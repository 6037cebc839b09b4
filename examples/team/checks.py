"""A scenario type and a criterion of our own. The suite names this module under `plugins`."""

from ipad_sim.scenarios import VAN, DriveLog, Number, OnRoad, Stage, measure, scenario, wait


@scenario(
    "Delivery",
    where=OnRoad(250, fastest=True),
    gap_m=Number(70, 20, 150, "m", "From the ego's front to the van"),
    ego_speed_mps=Number(12, 5, 25, "m/s", "The ego's speed at the start"),
)
def delivery(stage: Stage, gap_m: float, ego_speed_mps: float):
    """A van stands in the lane for ten seconds, and then drives off."""
    stage.start_ego(ego_speed_mps)
    van = stage.put_ahead(VAN, gap_m)
    yield from stage.until_triggered()

    stage.fired = True
    yield from wait(10)
    stage.drive(van, 30, rate_mps2=3)
    yield from wait(60)


@measure("lane offset", unit="m")
def lane_offset(log: DriveLog) -> float:
    return abs(log.offsets_m).max()
