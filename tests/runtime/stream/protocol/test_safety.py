"""Who may connect, and to what. Every socket here is IPC or loopback."""

import socket

import pytest

from hyperswath import HyperswathError, Subscriber
from hyperswath_runtime.stream.protocol.transport import is_local
from support.commands import hyperswath
from support.stream import collect


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def test_only_ipc_and_loopback_count_as_local():
    local = ["ipc://lines", "tcp://127.0.0.1:5555", "tcp://localhost:5555", "tcp://[::1]:5555"]
    other = [
        "tcp://*:5555",
        "tcp://0.0.0.0:5555",
        "tcp://[::]:5555",
        "tcp://eth0:5555",
        "tcp://127.0.0.1.example:5555",
    ]
    assert [is_local(endpoint) for endpoint in local + other] == [True] * 4 + [False] * 5
    for endpoint in ("5555", "tcp://127.0.0.1", "tcp://127.0.0.1:1;example:2", "udp://127.0.0.1:1"):
        with pytest.raises(HyperswathError, match="not an endpoint"):
            is_local(endpoint)


def test_another_address_needs_keys(model_path):
    # No such interface exists, so nothing would be opened even if the guard failed.
    assert "needs keys" in hyperswath(
        "run", model_path, "--input", "tcp://nosuchnic0:5555", fails=True
    )


def test_an_ipc_path_in_use_is_left_alone(run, model_path, camera, tmp_path):
    (tmp_path / "f").write_text("mine")
    assert "a file of that name" in hyperswath(
        "run", model_path, "--input", "ipc://f", cwd=tmp_path, fails=True
    )
    assert (tmp_path / "f").read_text() == "mine"
    runtime = run()
    assert "is listening there" in hyperswath(
        "run", model_path, "--input", runtime.input, fails=True
    )
    assert camera(runtime.input).close()["type"] == "done"


def test_only_listed_keys_get_in(run, listen, camera, flight, tmp_path):
    hyperswath("keys", tmp_path, "camera", "ground", "stranger")
    assert "never overwritten" in hyperswath("keys", tmp_path, "camera", fails=True)
    assert (tmp_path / "camera/own.key_secret").stat().st_mode & 0o077 == 0
    (tmp_path / "runtime/allowed/stranger.key").unlink()
    runtime = run("--keys", tmp_path / "runtime", source=free_endpoint(), output=free_endpoint())
    for keys in (None, tmp_path / "stranger"):
        with Subscriber(runtime.output, ["status"], keys) as spy:
            with pytest.raises(HyperswathError, match="No runtime answered"):
                camera(runtime.input, keys=keys, timeout_s=0.7).wait_until_ready()
            assert spy.receive(0.4) is None
    subscriber = listen(runtime, keys=tmp_path / "ground")
    with camera(runtime.input, keys=tmp_path / "camera") as sender:
        sender.send(flight.counts)
    assert collect(subscriber)[-1].header["lines_scored"] == 120
