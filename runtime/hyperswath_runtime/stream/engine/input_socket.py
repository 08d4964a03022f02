"""The runtime's input socket, where cameras and commands arrive and replies leave."""

import logging
import math
import time

import zmq

from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import NOBLOCK, Transport, send_frames

log = logging.getLogger(__name__)

RECEIVE_QUEUE, REPLY_QUEUE = 8, 100  # messages, for each peer
MAX_LOGGED_PER_S = 20
FRAMES_KEPT = 3  # one more than any request has, so that extra frames are noticed


class InputSocket:
    def __init__(self, transport: Transport, endpoint: str) -> None:
        self.socket = transport.bind(zmq.ROUTER, endpoint, RECEIVE_QUEUE, REPLY_QUEUE)
        self.socket.router_mandatory = True
        self._second, self._logged = 0, 0

    def wait(self, seconds: float) -> bool:
        """Wait up to `seconds` for a message, and return whether one has come."""
        return bool(self.socket.poll(math.ceil(1000 * max(0.0, seconds))))

    def receive(self) -> tuple[bytes, list[memoryview]] | None:
        """Return the next message's sender and its frames, uncopied, or None if there is none."""
        try:
            peer = self.socket.recv(NOBLOCK)
        except zmq.Again:
            return None
        frames: list[memoryview] = []
        more = True
        while more:
            more = (frame := self.socket.recv(copy=False)).more
            if len(frames) < FRAMES_KEPT:
                frames.append(frame.buffer)
        return peer, frames

    def reply(self, peer: bytes, header: wire.Header) -> bool:
        """Send a reply without waiting, and return False if the peer has disconnected.

        A peer that does not read its replies loses them.
        """
        try:
            send_frames(self.socket, [peer, wire.encode(header)], NOBLOCK)
        except zmq.ZMQError as error:
            return error.errno != zmq.EHOSTUNREACH
        return True

    def complain(self, peer: bytes, kind: str, reason: str) -> None:
        """Reply with a problem, and log it too unless the log is being flooded."""
        self.reply(peer, {"type": kind, "reason": reason})
        second = int(time.monotonic())
        self._second, self._logged = second, self._logged + 1 if second == self._second else 1
        if self._logged <= MAX_LOGGED_PER_S:
            log.warning("%s: %s", kind.capitalize(), reason)
