"""What an episode asks of a scenario."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator


class SetupError(Exception):
    """A scenario cannot take place as its route declares it. That makes the route invalid."""


class UnsuitableJunction(SetupError):
    """A junction lacks the arm or the lights that a scenario needs.

    Bench2Drive's evaluator skips such a scenario too, and published long routes have many. So
    this alone leaves a route valid, as long as another of its scenarios stands.
    """


class FaultyScript(SetupError):
    """A scenario's own code has raised an error, so another place would be no better."""


class Scenario(ABC):
    """One hazard on a route. Its constructor runs before the first step and sets it up.

    Attributes:
        fired: Whether the hazard has confronted the ego. The scenario sets this.
    """

    fired = False

    @abstractmethod
    def run(self) -> Iterator[None]:
        """The behaviour: started when the ego reaches the trigger, and advanced once a step."""

    def finish(self) -> None:  # noqa: B027 - optional
        """Called if the route ends while `run` is under way, to judge what is still open."""

    def close(self) -> None:  # noqa: B027 - optional
        """Called in place of `run`, to take back all that the set-up has done."""
