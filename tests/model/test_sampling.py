"""The compiled sampler against `grid_sample`."""

import pytest
import torch

from ipad_agent.model.layout import Window
from ipad_agent.model.sampling import sample, sample_plainly

WINDOWS = [Window(0, 0, 4, 7), Window(4, 0, 1, 1), Window(4, 2, 2, 5)]


def inputs(depth):
    torch.manual_seed(depth)
    values = torch.randn(2, 6, 7, 3, depth, requires_grad=True)
    anchors = torch.rand(2, 3, 2, 40, 5) * 7 - 1.5
    anchors[0, 0, :, 0] = 1e12  # What a point behind the camera projects to.
    shares = torch.rand(2, 3, 40).round(decimals=1)
    offsets = torch.randn(2, 40, 3, 5, 2, requires_grad=True)
    return values, WINDOWS, anchors, shares, offsets, torch.rand(2, 40, 3, 5, requires_grad=True)


@pytest.mark.parametrize("depth", [8, 16, 32])
def test_values_and_gradients_agree(depth):
    arguments = inputs(depth)
    learnt = [arguments[index] for index in (0, 4, 5)]
    fast, plain = sample(*arguments), sample_plainly(*arguments)
    assert "Compiled" in fast.grad_fn.name()
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=0)
    gradient = torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(fast, learnt, gradient),
        torch.autograd.grad(plain, learnt, gradient),
        atol=5e-5,
        rtol=0,
    )


def test_heads_of_other_widths_take_the_plain_path():
    arguments = inputs(6)
    assert sample(*arguments).equal(sample_plainly(*arguments))


def test_a_window_beyond_the_maps_never_reaches_the_compiled_loop():
    values, _, *rest = inputs(8)
    with pytest.raises(ValueError, match="do not fit"):
        sample(values, [*WINDOWS[:2], Window(4, 2, 3, 5)], *rest)
