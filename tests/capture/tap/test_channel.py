"""The tap's connection to a `run` that is stopped, comes back, or is gone."""

import json
import socket
from contextlib import suppress
from threading import Thread
from unittest.mock import patch

import pytest

from coldspot.capture.tap import channel, messages


@pytest.fixture
def stopped(monkeypatch):
    """A port that takes connections, as that of a stopped process does, and reads nothing."""
    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def read(file):
    fields = json.loads(file.readline())
    return fields, [file.read(size) for size in fields["sizes"]]


def test_a_late_answer_is_not_taken_for_that_of_the_next_question(stopped, capfd, monkeypatch):
    asking = channel.Channel(stopped.getsockname()[1], "")

    assert [asking.ask({"n": n}) for n in (1, 2)] == [None, None]
    assert capfd.readouterr().err.count("does not answer") == 1

    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 30)
    with stopped.accept()[0] as connection, connection.makefile("rb") as file:

        def echo():
            connection.sendall(messages.encode(read(file)[0]))

        echo()
        Thread(target=echo).start()
        assert asking.ask({"n": 3}).fields["n"] == 3


def test_nor_is_the_answer_to_a_question_that_was_interrupted(stopped, monkeypatch):
    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 30)
    asking = channel.Channel(stopped.getsockname()[1], "")
    with (
        patch.object(asking, "_connect", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        asking.ask({"n": 1})

    def echo_both():
        with stopped.accept()[0] as connection, connection.makefile("rb") as file:
            connection.sendall(b"".join(messages.encode(read(file)[0]) for _ in range(2)))

    Thread(target=echo_both).start()
    assert asking.ask({"n": 2}).fields["n"] == 2


@pytest.mark.parametrize(("room", "last"), [(64 << 20, "call"), (0, "lost")])
def test_calls_wait_for_a_stopped_run_while_there_is_room(room, last, stopped, monkeypatch):
    monkeypatch.setattr(channel, "MOST_WAITING_BYTES", room)
    telling, large, arrived = channel.Channel(stopped.getsockname()[1], ""), bytes(16 << 20), []

    telling.tell({"kind": "call"}, large)
    telling.tell({"kind": "call"})

    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 30)
    with stopped.accept()[0] as connection, connection.makefile("rb") as file:
        reader = Thread(target=lambda: arrived.extend([read(file), read(file)]))
        reader.start()
        telling._finish()  # as at exit
        reader.join()
    assert [(fields["kind"], bodies) for fields, bodies in arrived] == [
        ("call", [large]),
        (last, []),
    ]


def test_nothing_goes_to_a_program_that_takes_over_the_port():
    with socket.create_server(("127.0.0.1", 0)) as ended:
        port = ended.getsockname()[1]
    asking = channel.Channel(port, "")
    assert asking.ask({}) is None

    with socket.create_server(("127.0.0.1", port)) as stranger:
        stranger.setblocking(False)
        asking.tell({}, b"a prompt")
        with pytest.raises(BlockingIOError):
            stranger.accept()
