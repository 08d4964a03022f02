"""The runtime's output. It never waits: a subscriber that falls behind loses messages."""

import zmq

from hyperswath_core.arrays import Array, spans
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock
from hyperswath_runtime.stream.protocol.transport import Transport, has_message, send_frames

# ZeroMQ bounds a subscriber's queue in messages, so lines go out in pieces of a bounded size.
QUEUE_MESSAGES = 256
LINES_MESSAGE_BYTES = 512 << 10


class Publisher:
    """Sends messages on the topics that have a subscriber, and skips the others."""

    def __init__(self, transport: Transport, endpoint: str | None) -> None:
        self.socket = (
            transport.bind(zmq.XPUB, endpoint, QUEUE_MESSAGES, QUEUE_MESSAGES) if endpoint else None
        )
        if self.socket:
            self.socket.xpub_verbose = True
        self._prefixes: set[bytes] = set()
        self._subscribed_topics: set[str] = set()

    def take_subscriptions(self) -> bool:
        """Handle new and cancelled subscriptions, and return True if there was a new one."""
        subscribed = False
        for _ in range(QUEUE_MESSAGES):
            if not (self.socket and has_message(self.socket)):
                break
            notice = self.socket.recv()
            prefix = notice[1:]
            if any(topic.encode().startswith(prefix) for topic in wire.TOPICS):
                subscribed |= notice[:1] == b"\1"
                (self._prefixes.add if notice[:1] == b"\1" else self._prefixes.discard)(prefix)
                prefixes = tuple(self._prefixes)
                self._subscribed_topics = {
                    name for name in wire.TOPICS if name.encode().startswith(prefixes)
                }
        return subscribed

    def send(
        self, topic: str, header: wire.Header, cube: Array | None = None, layout: str = "bip"
    ) -> None:
        if not self.socket or topic not in self._subscribed_topics:
            return
        data = []
        if cube is not None:
            header = header | {"shape": cube.shape, "dtype": cube.dtype.str, "layout": layout}
            data = [wire.as_frame(cube, layout).data]
        send_frames(self.socket, [topic.encode(), wire.encode(header), *data])

    def send_lines(self, start: wire.Start, block: LineBlock) -> None:
        if "lines" not in self._subscribed_topics:
            return
        lines_per_message = min(max(1, LINES_MESSAGE_BYTES // start.line_bytes), wire.MAX_LINES)
        for span in spans(len(block.cube), lines_per_message):
            part = block[span]
            header = {
                "type": "lines",
                "stream": start.stream,
                "line": part.line,
                "time": part.times,
            }
            self.send("lines", header | {"nav": part.nav}, part.cube, start.layout)
