"""What an episode asks of a scenario."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator


class SetupError(Exception):
    """A scenario cannot take place as its route declares it. That makes the route invalid."""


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
