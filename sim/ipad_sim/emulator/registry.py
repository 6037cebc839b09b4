"""The table of calls, and how their results and errors are put to the client."""

from __future__ import annotations

import logging
from typing import Callable, NamedTuple, TypeVar

from ipad_sim.core.errors import InputError
from ipad_sim.emulator.actors import ActorGone
from ipad_sim.emulator.session import Session
from ipad_sim.emulator.wire import Wire

MAX_LACKS_KEPT = 100
BAD_CALL = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError)
"""What a handler raises for arguments that make no sense."""

_Handler = TypeVar("_Handler", bound=Callable[..., Wire])

log = logging.getLogger(__name__)


class Call(NamedTuple):
    """A handler takes the session and the call's arguments. Only it can say how to wrap them."""

    handler: Callable[..., Wire]
    success: Callable[[Wire], Wire]
    failure: Callable[[str], Wire]


CALLS: dict[str, Call] = {}


def query(handler: _Handler) -> _Handler:
    """Serve a call with a result, under the handler's name."""
    CALLS[handler.__name__] = Call(handler, with_value, without_value)
    return handler


def command(handler: _Handler) -> _Handler:
    """Serve a call without a result, under the handler's name."""
    CALLS[handler.__name__] = Call(handler, lambda _: [[False]], lambda text: [[True, [text]]])
    return handler


def with_value(value: Wire) -> Wire:
    return [[1, value]]


def without_value(reason: str) -> Wire:
    return [[0, [reason]]]


def note_lack(session: Session, what: str) -> None:
    """Say once what a client wanted in vain. It never hears of a call that it does not wait for."""
    if what not in session.lacked and len(session.lacked) < MAX_LACKS_KEPT:
        session.lacked.append(what)
        log.warning("%s", what)


def answer(session: Session, name: str, arguments: list[Wire], awaited: bool) -> tuple[Wire, Wire]:
    """The error and the result of a call. The client shows an error as the call's name alone."""
    if not (call := CALLS.get(name)):
        lack = f"The emulator lacks the call {name[:100]!r}."
        note_lack(session, lack)
        return lack, None
    try:
        return None, call.success(call.handler(session, *arguments))
    except BAD_CALL as error:
        reason = explain(name, error)
        if not awaited and not isinstance(error, ActorGone):
            note_lack(session, f"A call to {name} was ignored: {reason}")
        return None, call.failure(reason)


def explain(name: str, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    log.debug("%s failed.", name, exc_info=error)
    return f"{name} failed with {error!r:.200}. Does the client's version match --client?"
