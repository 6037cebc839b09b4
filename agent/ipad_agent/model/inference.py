"""The network's function for one frame at a time, with less work."""

import torch
from torch import Tensor

from ipad_agent.model.network import Inputs, IpadNetwork, Outputs
from ipad_sim.errors import InputError


def find_device(name: str) -> torch.device:
    """The device with this name, if this machine has it."""
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdecimal())):
        raise InputError(f"There is no device called {name!r}. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"Cannot use {name}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Use --device cpu, or install a CUDA build of torch."
        )
    return torch.device(name)


class Inference:
    """Takes over a network: folds its batch normalisation, and skips cameras that nothing hits."""

    def __init__(self, network: IpadNetwork, device: torch.device) -> None:
        network.eval().requires_grad_(False).encoder.backbone.fold_batch_norms()
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device

    @torch.inference_mode()
    def __call__(self, inputs: Inputs) -> Outputs:
        """Run on a batch of one."""
        inputs = Inputs(*(tensor.to(self.device) for tensor in inputs))
        config = self.network.config
        if config.equal_views and not config.image_summary:
            return self._encoding_on_demand(inputs)
        return self.network.forward(inputs)

    def _encoding_on_demand(self, inputs: Inputs) -> Outputs:
        network: IpadNetwork = self.network
        encoder = network.encoder
        embedding = encoder.embedding()
        values = torch.zeros_like(embedding)[None]
        waiting = dict(enumerate(encoder.layout.cells))

        def values_for(hits: Tensor) -> Tensor:
            for view, hit in enumerate(hits[0].any(-1).tolist()):
                if hit and view in waiting:
                    rows = waiting.pop(view).rows
                    maps = encoder(encoder.normalise(inputs.sheets[:, view, None]))
                    values[:, rows] = network.values(maps + embedding[rows])
            return values

        context = network.status_encoder(inputs.status)
        return network.iterate(context, inputs.image_from_frame, values_for)
