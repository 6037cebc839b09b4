"""Someone else's agent. Like the reference agents, it prefixes its folder's name."""

import json
import os
from pathlib import Path

from leaderboard.autoagents.autonomous_agent import AutonomousAgent


def get_entry_point():
    return "IdleAgent"


class IdleAgent(AutonomousAgent):
    def setup(self, text):
        self.config, _, save_name = text.rpartition("+")
        self.folder = (
            Path(os.environ["SAVE_PATH"]) / f"{Path(os.environ['ROUTES']).stem}_{save_name}"
        )
        self.motion = {}

    def run_step(self, input_data, timestamp):
        if self.config == "fail":
            raise MemoryError("CUDA is out of memory")
        self.motion[len(self.motion)] = self.get_metric_info()

    def destroy(self):
        self.folder.mkdir()
        (self.folder / "metric_info.json").write_text(json.dumps(self.motion))
