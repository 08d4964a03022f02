"""Sending a command to a running runtime."""

from pathlib import Path

import zmq

from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import Transport, milliseconds, no_answer


def command(
    endpoint: str,
    request: wire.Request,
    data: bytes | None = None,
    keys: Path | None = None,
    timeout_s: float = 60.0,
) -> wire.Header:
    """Send a command, and return the runtime's status once the command has taken effect.

    Raises InputError if the runtime refuses it.
    """
    frames = [wire.encode(request), *([] if data is None else [data])]
    wire.decode_request([memoryview(frame) for frame in frames])
    timeout_ms = milliseconds(timeout_s)
    with Transport(keys) as transport:
        socket = transport.connect(zmq.DEALER, endpoint, 4, 4)
        socket.send_multipart(frames)
        if not socket.poll(timeout_ms):
            transport.close(0)
            raise no_answer(endpoint, timeout_s)
        reply = wire.decode_header(socket.recv())
    if reply["type"] != "status":
        raise InputError(reply["reason"])
    return reply
