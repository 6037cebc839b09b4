"""A short probe with each of training's validations, logged to TensorBoard."""

from typing import Any

from lightning import Callback, Trainer

from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.planner import IpadPlanner
from ipad_eval.jobs.probe import summary, tunnel
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.projection import front_camera
from ipad_eval.jobs.probe.response import describe_stops
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.trials import Design, Part, measure

_DESIGN = Design(seed=0, repeats=1)


class ProbeCallback(Callback):
    """It works on a copy of the network, and so leaves the training as it would have been."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Refuse unfit cameras now: the first probe comes before anything has been saved."""
        front = front_camera([stored.camera() for stored in pl_module.description.rig])
        for number in _DESIGN.numbers(Part.PAIRS):
            _DESIGN.stages(front, Part.PAIRS, number)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            figures = short_probe(pl_module.checkpoint(), str(pl_module.device))
            for logger in trainer.loggers:
                logger.log_metrics(figures, trainer.global_step)


def short_probe(checkpoint: Checkpoint, device: str) -> dict[str, float]:
    """Every layer's coherence and VD-EI, the tunnel on slopes and the stops, by TensorBoard tag."""
    subject = NetworkSubject.of(checkpoint, device)
    studio = Studio(IpadPlanner(checkpoint), tunnel.speed_mps(subject.poses))
    pairs, slopes, stops = (
        measure(studio, {"network": subject}, _DESIGN, part, _DESIGN.numbers(part))["network"]
        for part in (Part.PAIRS, Part.SLOPES, Part.STOPS)
    )
    lanes, stopping = summary.describe_slopes(slopes), describe_stops(stops)
    figures = {f"probe/{name}": lanes[name] for name in ("consistent", "counter", "gap")}
    for name in ("swing_m", "height_share"):
        figures[f"probe/{name}"] = stopping[name] and stopping[name]["value"]
    for layer in summary.describe_layers(pairs):
        values = layer["coherence"] | {name: layer[name] for name in ("vd_ei_paper", "vd_ei_code")}
        values["distance_at_equal_height"] = layer["equal_height"]["coherence"]["distance"]
        figures |= {f"probe_{name}/{layer['name']}": value for name, value in values.items()}
    return {tag: value for tag, value in figures.items() if value is not None}
