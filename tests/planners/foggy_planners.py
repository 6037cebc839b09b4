"""A planner whose limit is known exactly."""

from ipad_sim import Plan
from ipad_sim.drivers.expert.driver import Expert


class LostInFog(Expert):
    """Leaves its route once the fog is denser than `limit`, and raises from `crashes_from` on."""

    def __init__(self, limit=37.0, crashes_from=101.0):
        super().__init__()
        self.limit, self.crashes_from = limit, crashes_from

    def plan(self, observation):
        fog = self.attached[0].route.weathers[0][1].fog_density
        if fog >= self.crashes_from:
            raise ValueError("too foggy")
        if fog > self.limit:
            return Plan([[5.0 * step, 0.0, 0.0] for step in range(1, 9)])
        return super().plan(observation)
