import numpy as np
import pytest

from ipad_sim import Plan
from ipad_sim.core.errors import InputError


def test_a_plan_outlasts_the_array_that_it_was_made_from():
    poses = np.ones((8, 3))
    plan = Plan(poses)
    poses[:] = 2
    assert (plan.poses == 1).all()


@pytest.mark.parametrize("shape", [(4, 2), (2, 4, 2), (1, 8, 4, 2), (2, 8, 4, 3)])
def test_key_agents_of_another_shape_are_the_planners_fault(shape):
    with pytest.raises(InputError, match="key_agents must have shape"):
        Plan(np.ones((8, 3)), key_agents=np.ones(shape))


@pytest.mark.parametrize(("size", "dt_s"), [(np.nan, 0.5), (1e308, 0.5), (1, 1e-320), (1, np.inf)])
def test_numbers_that_would_overflow_are_refused(size, dt_s):
    with pytest.raises(InputError, match="A plan's"):
        Plan(np.full((8, 3), size), dt_s)
