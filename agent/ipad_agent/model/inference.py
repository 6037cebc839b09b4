"""The network's function for one frame at a time, with less work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ipad_agent.model.network import Inputs, IpadNetwork, Outputs, Reading
from ipad_agent.model.winograd import replace_wide_convolutions
from ipad_sim.core.errors import InputError

_WARM_UP_RUNS = 3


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


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default a GPU convolves float32 with 10 bits of mantissa, which moves some plans."""
    cudnn: Any = torch.backends.cudnn
    # From torch 2.9, the older switch fails in a program that has used the newer.
    owner, switch, off = (
        (cudnn.conv, "fp32_precision", "ieee")
        if hasattr(cudnn, "conv")
        else (cudnn, "allow_tf32", False)
    )
    before = getattr(owner, switch)
    setattr(owner, switch, off)
    try:
        yield
    finally:
        setattr(owner, switch, before)


def blank_inputs(network: IpadNetwork, device: torch.device) -> Inputs:
    """A batch of one. Its matrices have inverses, since the network indexes images by them."""
    layout = network.encoder.layout
    return Inputs(
        torch.zeros(1, *layout.shape, 3, dtype=torch.uint8, device=device),
        torch.eye(3, 4, device=device).repeat(1, len(layout.pixels), 1, 1),
        torch.zeros(1, network.config.status_size, device=device),
    )


class Inference:
    """Takes over a network: folds its batch normalisation, and skips cameras that nothing hits.

    On a CPU its wide convolutions become Winograd's.
    With `graph`, on a GPU, it instead encodes in float16 and replays one captured CUDA graph.
    """

    def __init__(self, network: IpadNetwork, device: torch.device, *, graph: bool = False) -> None:
        if graph and device.type != "cuda":
            raise InputError("cuda_graph needs --device cuda.")
        network.eval().requires_grad_(False).encoder.fold_batch_norms()
        self.network: IpadNetwork = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device
        if device.type == "cpu":
            replace_wide_convolutions(network.encoder)
        self._graph: _Graph | None = _Graph(self.network, device) if graph else None

    @torch.inference_mode()
    @_without_tf32()
    def __call__(self, inputs: Inputs) -> Outputs:
        """Run on a batch of one."""
        if self._graph:
            return self._graph(inputs)
        sheets, *numbers = (tensor.to(self.device) for tensor in inputs)
        inputs = Inputs(sheets, *(tensor.to(self.network.precision) for tensor in numbers))
        config = self.network.config
        if config.equal_views and not (
            config.image_summary or config.history_s or config.object_tokens
        ):
            return self._encoding_on_demand(inputs)
        return self.network.forward(inputs)

    def _encoding_on_demand(self, inputs: Inputs) -> Outputs:
        network = self.network
        encoder = network.encoder
        embedding = encoder.embedding()
        values = torch.zeros_like(embedding)[None]
        waiting = dict(enumerate(encoder.layout.cells))

        def fill_values(hits: Tensor) -> None:
            for view, hit in enumerate(hits[0].any(-1).tolist()):
                if hit and view in waiting:
                    rows = waiting.pop(view).rows
                    maps = encoder(
                        encoder.normalise(inputs.sheets[:, view, None]), inputs.image_from_frame
                    )
                    values[:, rows] = network.values(maps + embedding[rows])

        reading = Reading(inputs.status, network.status_encoder(inputs.status), values)
        return network.iterate(reading, inputs.image_from_frame, fill_values=fill_values)


class _Graph:
    """A forward pass whose hundreds of small kernels are launched as one."""

    @torch.inference_mode()
    @_without_tf32()
    def __init__(self, network: IpadNetwork, device: torch.device) -> None:
        network.quick_encoder = True
        self._inputs = blank_inputs(network, device)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_RUNS):
                    network(self._inputs)
            with torch.cuda.graph(self._graph, stream=stream):
                self._outputs = network.forward(self._inputs)

    def __call__(self, inputs: Inputs) -> Outputs:
        for fixed, given in zip(self._inputs, inputs, strict=True):
            fixed.copy_(given)
        self._graph.replay()
        return Outputs._make(o.clone() if isinstance(o, Tensor) else o for o in self._outputs)
