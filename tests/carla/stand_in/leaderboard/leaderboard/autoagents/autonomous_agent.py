"""What an agent may rely on from the leaderboard's base class, and no more."""


class AutonomousAgent:
    def __init__(self, host, port, debug=False):
        self.true_motion = {}

    def set_global_plan(self, gps, world):
        self._global_plan, self._global_plan_world_coord = gps, world

    def get_metric_info(self):
        return self.true_motion
