import numpy as np

from ipad_sim import Command
from ipad_sim.control.navigation import Navigator

POINTS = np.array([[0.0, 0], [30, 0], [40, 10], [40, 50]])
COMMANDS = [Command.FOLLOW_LANE, Command.LEFT, Command.FOLLOW_LANE, Command.FOLLOW_LANE]


def test_a_left_turn_is_announced_four_metres_before_it():
    navigator = Navigator(POINTS, COMMANDS)
    for pose, command, target in [
        ((25.9, 0, 0), Command.FOLLOW_LANE, (4.1, 0)),
        ((26.1, 0, 0), Command.LEFT, (13.9, 10)),
        ((40, 7, np.pi / 2), Command.FOLLOW_LANE, (43, 0)),
        ((41, 52, np.pi / 2), Command.FOLLOW_LANE, (-2, 1)),
    ]:
        given, point = navigator.update(np.array(pose))
        assert given == command
        np.testing.assert_allclose(point, target, atol=1e-9)


def test_a_point_passed_two_lanes_away_is_not_returned_to():
    command, point = Navigator(POINTS, COMMANDS).update(np.array([31.0, -7, 0]))
    assert command == Command.LEFT
    np.testing.assert_allclose(point, (9, 17))
