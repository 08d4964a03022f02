"""Deciding which camera may send the runtime's one stream, and replying to each camera.

A peer is the ZeroMQ identity of a connected client, to which replies are addressed.
"""

import logging
import time
from collections import deque
from pathlib import Path

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.engine.input_socket import InputSocket
from hyperswath_runtime.stream.engine.live_setup import LiveSetup
from hyperswath_runtime.stream.engine.options import RunOptions
from hyperswath_runtime.stream.engine.outputs import RuntimeOutputs, StreamOutputs
from hyperswath_runtime.stream.engine.places import prepare_places
from hyperswath_runtime.stream.engine.stream import Stream
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock
from hyperswath_runtime.stream.recording.writer import RecordingWriter

log = logging.getLogger(__name__)

ALIVE_S = 2.0  # another camera cannot replace a connected one that has sent this recently
# After this much silence from the camera, a pending reference is refused, and a lossless --once run
# checks whether its sender has disconnected.
SILENT_S = 5.0
MAX_ENDED_STREAMS = 100  # how many ended streams are remembered


class Cameras:
    """Handles the cameras' `start`, `lines` and `end` messages, and owns the current stream."""

    def __init__(
        self,
        setup: LiveSetup,
        options: RunOptions,
        folder: Path | None,
        input_socket: InputSocket,
        shared_outputs: RuntimeOutputs,
    ) -> None:
        self._setup, self.options, self.folder = setup, options, folder
        self.input_socket, self.shared_outputs = input_socket, shared_outputs
        self.stream: Stream | None = None
        self.ended: deque[wire.Header] = deque(maxlen=MAX_ENDED_STREAMS)
        self.closed = False  # once True, no new stream is accepted and the runtime stops
        self.peer, self.last_heard = b"", 0.0  # the stream's camera, and when it last sent
        self._stream_count, self._last_probed = 0, 0.0

    def start(self, peer: bytes, start: wire.Start) -> None:
        """Accept the stream and reply `ready`, or raise an error that says why it is refused."""
        old = self.stream
        if not (old and old.goes_on_with(start)):
            if old and peer != self.peer and time.monotonic() - self.last_heard < ALIVE_S:
                self._refuse_if_connected(old)
            self._begin(start)
        elif start.line > old.next_line + wire.MAX_JUMP:  # too long a gap to fill in a recording
            self._begin(start, old)
        self.peer, self.last_heard = peer, time.monotonic()
        ready = {"type": "ready", "stream": start.stream, "lossless": self.options.lossless}
        self.input_socket.reply(peer, ready | {"model": self._setup.current.model.id})

    def admit(self, peer: bytes, request: wire.Lines, cube: Array) -> LineBlock | None:
        """Return the message's new lines, or None if they do not belong to the current stream."""
        if self.stream and self.stream.start.stream == request.stream:
            block = self.stream.admit(request, cube)
            self.peer, self.last_heard = peer, block.arrived
            return block
        if done := self._find_done_reply(peer, request.stream):
            self.input_socket.complain(
                peer, "refused", f"The stream {request.stream} {done['reason']}."
            )
        return None

    def end(self, peer: bytes, request: wire.End) -> None:
        """Finish the stream at its camera's request, and reply `done`, also to a repeated `end`."""
        if self.stream and self.stream.start.stream == request.stream:
            self.stream.skip_to(request.line)
            self.finish("has ended")
            if self.options.lossless:
                self.shared_outputs.write_queue.flush()
        if done := self._find_done_reply(peer, request.stream):
            self.input_socket.reply(peer, done)

    def finish(self, reason: str, problem: str | None = None) -> None:
        """Finish the current stream, if any. `reason` is a phrase such as "has ended"."""
        if self.stream:
            self.ended.append(self.stream.finish(reason, problem))
            self.stream = None
            if self.options.once:
                self.closed = True

    def watch(self) -> None:
        """End a lossless --once run if its sender has disconnected.

        Other runs keep waiting, since a live camera may yet come back.
        """
        if not (self.stream and self.options.once and self.options.lossless):
            return
        if (now := time.monotonic()) - max(self.last_heard, self._last_probed) > SILENT_S:
            self._last_probed = now
            if not self._warn_camera(f"No line has come for {now - self.last_heard:.0f} s."):
                problem = f"The sender went away at line {self.stream.next_line}, before its end."
                self.finish("lost its sender", problem)

    def _begin(self, start: wire.Start, resumed: Stream | None = None) -> None:
        prepare_places(start)
        detector = self._setup.current.detector(start)
        if resumed:
            self.ended.append(resumed.finish("goes on after a long gap", None))
            self.stream = None
        self.finish("was replaced")
        if self.closed:
            raise InputError("The runtime is stopping.")
        self._stream_count += 1
        recording = None
        if self.folder:
            name = (
                ""
                if self.options.once and self._stream_count == 1
                else f"stream-{self._stream_count:04}"
            )
            in_use = msgspec.structs.replace(start, saturation=detector.calibration.saturation)
            recording = RecordingWriter(self.folder / name, in_use, self.options.keep_raw)
        self.stream = Stream(
            StreamOutputs(start, self.shared_outputs, recording),
            self._setup.current,
            detector,
            self.options.lossless,
        )
        self.stream.outputs.gap(
            range(resumed.next_line if resumed else 0, start.line), "not received"
        )
        log.info("Stream %s has started.", start.stream)

    def _refuse_if_connected(self, stream: Stream) -> None:
        if self._warn_camera("Another camera asked to start a stream."):
            raise InputError(f"Another camera is sending the stream {stream.start.stream}.")

    def _warn_camera(self, reason: str) -> bool:
        """Send the current camera a warning, and return False if it has disconnected.

        ZeroMQ reveals a disconnection only when something is sent to the peer.
        """
        return self.input_socket.reply(self.peer, {"type": "warning", "reason": reason})

    def _find_done_reply(self, peer: bytes, name: str) -> wire.Header | None:
        """Return the `done` reply of the named stream, if that stream has ended.

        For an unknown stream, this asks the peer to send `start` again, and returns None.
        """
        done = next((done for done in reversed(self.ended) if done["stream"] == name), None)
        if done is None:
            self.input_socket.complain(peer, "announce", f"The stream {name} has not started.")
        return done
