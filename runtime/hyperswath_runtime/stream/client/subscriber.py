"""A consumer's end of the runtime's output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import zmq

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import Transport

QUEUE_MESSAGES = 64


@dataclass(frozen=True)
class Message:
    """One message that the runtime published."""

    topic: str
    header: wire.Header
    data: Array | None  # (lines, samples, classes or bands)


class Subscriber:
    """Receives what `hyperswath run --output` publishes from now on."""

    def __init__(
        self, endpoint: str, topics: Sequence[str] = ("detections",), keys: str | Path | None = None
    ) -> None:
        if not set(topics) <= set(wire.TOPICS):
            raise InputError(f"The topics are {', '.join(wire.TOPICS)}; got {topics!r}.")
        self._transport = Transport(Path(keys) if keys else None)
        self._socket = self._transport.connect(zmq.SUB, endpoint, QUEUE_MESSAGES, QUEUE_MESSAGES)
        for topic in topics:
            self._socket.subscribe(topic)

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Message]:
        while message := self.receive():
            yield message

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """Return the next message, or None if none comes in time."""
        if not self._socket.poll(None if timeout_s is None else round(1000 * timeout_s)):
            return None
        topic, text, *rest = self._socket.recv_multipart(copy=False)
        header, data = wire.decode_header(text.buffer), None
        if rest:
            data = wire.as_cube(rest[0].buffer, header["shape"], header["dtype"], header["layout"])
        return Message(topic.bytes.decode(), header, data)

    def refresh(self) -> None:
        """Ask the runtime to publish its status, `start` and references again.

        This is useful after messages were lost.
        """
        self._socket.subscribe("status")

    def close(self) -> None:
        self._transport.close(0)
