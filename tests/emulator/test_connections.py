"""Bad messages and vanishing clients, on plain sockets."""

import socket
import struct
import time
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import msgpack
import pytest

from ipad_sim.core.errors import InputError
from ipad_sim.emulator import HOST, rpc, streams
from ipad_sim.emulator.server import Emulator
from ipad_sim.emulator.wire import ORIGIN


@pytest.fixture(scope="module")
def emulator():
    emulator = Emulator(0, town="Millbrook")
    with emulator.in_background():
        yield emulator


def connect(port):
    return socket.create_connection((HOST, port), timeout=60)


def request(name, *arguments):
    return msgpack.packb([0, 7, name, [[False], *arguments]])


def call(connection, name, *arguments):
    """The error and the result."""
    connection.sendall(request(name, *arguments))
    with connection.makefile("rb", buffering=0) as file:
        return next(msgpack.Unpacker(file))[2:]


@pytest.mark.parametrize(
    "message",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x94\xc1",
        msgpack.packb([0, 1, "version", []]),
        msgpack.packb([0, 1, 2, [[False]]]),
        b"\x94\x00\x01\xa2\xff\xfe",
        b"\x94\x00\x01\xa1x\xdd\xff\xff\xff\xff",
        b"\x94" + b"\x91" * 5000,
        b"\x94\x00\x01\xdb\xff\xff\xff\xff" + bytes(20_000),
    ],
    ids=["http", "no type", "no flag", "no name", "no text", "long list", "deep", "oversized"],
)
def test_a_bad_message_ends_its_connection_alone(emulator, monkeypatch, message):
    monkeypatch.setattr(rpc, "MAX_MESSAGE_BYTES", 10_000)
    with connect(emulator.port) as good, connect(emulator.port) as bad:
        bad.sendall(message)
        with suppress(ConnectionResetError):
            assert bad.recv(1) == b""
        assert call(good, "version") == [None, [[1, "0.9.15"]]]


def test_senseless_arguments_and_unknown_names_are_errors_of_that_call(emulator):
    with connect(emulator.port) as connection:
        assert call(connection, "fly") == ["The emulator lacks the call 'fly'.", None]
        for arguments in ([], [1, 2], [[0, "vehicle.audi.tt", []], [[0, 0], [0, 0, 0]]]):
            _, ((failed, (reason,)),) = call(connection, "spawn_actor", *arguments)
            assert failed == 0 and "spawn_actor failed" in reason
        assert call(connection, "set_episode_settings", ["yes"])[1][0][0] == 0
        assert call(connection, "tick_cue")[1][0][0] == 1
    assert "The emulator lacks the call 'fly'." in emulator.session.lacked


def test_a_listener_gets_the_ticks_since_it_asked_and_may_vanish(emulator):
    with connect(emulator.port) as connection:
        _, ((_, (token,)),) = call(connection, "get_sensor_token", 1)
        _, ((_, frame),) = call(connection, "tick_cue")
        number, port = struct.unpack_from("<IH", token)
        with connect(port) as listener, listener.makefile("rb") as messages:
            listener.sendall(struct.pack("<I", number))
            _, kind, first_frame = struct.unpack("<IQQ", messages.read(20))
        assert kind == 16 and first_frame <= frame
        with connect(emulator.port) as other:
            other.sendall(request("get_map_data") + request("version")[:5])
        for _ in range(3):
            assert call(connection, "tick_cue")[1][0][1] > frame


def test_a_slow_listener_holds_nobody_up_and_misses_only_whole_messages(monkeypatch):
    monkeypatch.setattr(streams, "MAX_BACKLOG_BYTES", 4 << 20)
    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rb") as received:
        listener, image = streams.Listener(ours), bytearray(3 << 20)
        for number in (1, 2, 3):
            image[:] = bytes([number]) * len(image)
            listener.write([b"head", image])
        for number in (1, 2):
            assert received.read(4 + len(image)) == b"head" + bytes([number]) * len(image)
        listener.write([b"last"])
        assert received.read(4) == b"last"
        listener.close()


def test_a_client_that_reads_no_answers_holds_nobody_up(emulator):
    with connect(emulator.port) as deaf, connect(emulator.port) as good:
        deaf.sendall(request("get_map_data") * 200)
        assert call(good, "version") == [None, [[1, "0.9.15"]]]


def test_a_taken_port_is_refused_with_the_cure(emulator):
    with pytest.raises(InputError, match="--port and the next"):
        Emulator(emulator.port, town="Millbrook")


def test_a_listener_that_never_comes_is_given_up_on(monkeypatch):
    monkeypatch.setattr(streams, "_EXPECTED_FOR_S", -1.0)
    stream = streams.Streams(port=1).open()
    stream.expect()
    assert stream.is_wanted
    stream.send(0, 1, 0.0, ORIGIN, [b"reading"])
    assert not stream.is_wanted


def test_a_slow_first_tick_costs_a_listener_nothing(monkeypatch):
    stream = streams.Streams(port=1).open()
    stream.expect()
    later = time.monotonic() + 600  # The renderer was being compiled.
    monkeypatch.setattr(streams, "time", SimpleNamespace(monotonic=lambda: later))
    stream.send(0, 1, 0.0, ORIGIN, [b"reading"])
    stream.admit(listener := Mock())
    assert listener.write.call_args.args[0][0].endswith(b"reading")
