"""The runtime's output. It never waits: a subscriber that falls behind loses messages."""

import zmq

from hyperswath_core.arrays import Array, spans
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock
from hyperswath_runtime.stream.protocol.transport import Transport, has_message, send_frames

# ZeroMQ bounds a subscriber's queue in messages, so lines go out in pieces of a bounded size.
QUEUE = 256
LINES_BYTES = 512 << 10


class Publisher:
    def __init__(self, transport: Transport, endpoint: str | None) -> None:
        self.socket = transport.bind(zmq.XPUB, endpoint, QUEUE, QUEUE) if endpoint else None
        if self.socket:
            self.socket.xpub_verbose = True
        self._prefixes: set[bytes] = set()
        self._wanted: set[str] = set()

    def take_subscriptions(self) -> bool:
        """Note who has come and gone. True if somebody came."""
        came = False
        for _ in range(QUEUE):
            if not (self.socket and has_message(self.socket)):
                break
            notice = self.socket.recv()
            prefix = notice[1:]
            if any(topic.encode().startswith(prefix) for topic in wire.TOPICS):
                came |= notice[:1] == b"\1"
                (self._prefixes.add if notice[:1] == b"\1" else self._prefixes.discard)(prefix)
                prefixes = tuple(self._prefixes)
                self._wanted = {name for name in wire.TOPICS if name.encode().startswith(prefixes)}
        return came

    def send(
        self, topic: str, header: wire.Header, cube: Array | None = None, layout: str = "bip"
    ) -> None:
        if not self.socket or topic not in self._wanted:
            return
        data = []
        if cube is not None:
            header = header | {"shape": cube.shape, "dtype": cube.dtype.str, "layout": layout}
            data = [wire.as_frame(cube, layout).data]
        send_frames(self.socket, [topic.encode(), wire.encode(header), *data])

    def send_lines(self, start: wire.Start, block: LineBlock) -> None:
        if "lines" not in self._wanted:
            return
        most = min(max(1, LINES_BYTES // start.line_bytes), wire.MAX_LINES)
        for span in spans(len(block.cube), most):
            part = block[span]
            header = {
                "type": "lines",
                "stream": start.stream,
                "line": part.line,
                "time": part.times,
            }
            self.send("lines", header | {"nav": part.nav}, part.cube, start.layout)
