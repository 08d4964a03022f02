"""Which camera has the runtime's one stream, and what each camera is told."""

import logging
import time
from collections import deque
from pathlib import Path

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.ground import check_map
from hyperswath_runtime.stream.inlet import Inlet
from hyperswath_runtime.stream.outlets import Account, Outlets
from hyperswath_runtime.stream.recording import Recording
from hyperswath_runtime.stream.setup import Options, Setup
from hyperswath_runtime.stream.stream import Stream

log = logging.getLogger(__name__)

ALIVE_S = 2.0  # a camera that has sent lines this lately keeps its place
SILENT_S = 5.0  # after this, nothing goes on waiting for a camera's lines
ENDED_KEPT = 100


class Cameras:
    def __init__(
        self, setup: Setup, options: Options, folder: Path | None, inlet: Inlet, outlets: Outlets
    ) -> None:
        self.setup, self.options, self.folder = setup, options, folder
        self.inlet, self.outlets = inlet, outlets
        self.stream: Stream | None = None
        self.ended: deque[wire.Header] = deque(maxlen=ENDED_KEPT)
        self.closed = False  # to new streams
        self.peer, self.heard = b"", 0.0  # the stream's camera, and when it last sent
        self._streams, self._asked = 0, 0.0

    def start(self, peer: bytes, start: wire.Start) -> None:
        """Accept the stream, or raise the reason why not."""
        old = self.stream
        if not (old and old.goes_on_with(start)):
            if old and peer != self.peer and time.monotonic() - self.heard < ALIVE_S:
                self._refuse_if_connected(old)
            self._begin(start)
        elif start.line > old.next_line + wire.MAX_JUMP:  # too long a gap to fill in a recording
            self._begin(start, old)
        self.peer, self.heard = peer, time.monotonic()
        ready = {"type": "ready", "stream": start.stream, "lossless": self.options.lossless}
        self.inlet.reply(peer, ready | {"model": self.setup.model.id})

    def admit(self, peer: bytes, request: wire.Lines, cube: Array) -> Run | None:
        """The lines that are new, if they belong to the stream."""
        if self.stream and self.stream.start.stream == request.stream:
            run = self.stream.admit(request, cube)
            self.peer, self.heard = peer, run.arrived
            return run
        if done := self._done_before(peer, request.stream):
            self.inlet.complain(peer, "refused", f"The stream {request.stream} {done['reason']}.")
        return None

    def end(self, peer: bytes, request: wire.End) -> None:
        if self.stream and self.stream.start.stream == request.stream:
            self.stream.skip_to(request.line)
            self.finish("has ended")
            if self.options.lossless:
                self.outlets.recorder.flush()
        if done := self._done_before(peer, request.stream):
            self.inlet.reply(peer, done)

    def finish(self, reason: str, problem: str | None = None) -> None:
        if self.stream:
            self.ended.append(self.stream.finish(reason, problem))
            self.stream = None
            if self.options.once:
                self.closed = True

    def watch(self) -> None:
        """End a one-off lossless run whose sender has gone. A live camera may yet come back."""
        if not (self.stream and self.options.once and self.options.lossless):
            return
        if (now := time.monotonic()) - max(self.heard, self._asked) > SILENT_S:
            self._asked = now
            if not self._warn(f"No line has come for {now - self.heard:.0f} s."):
                problem = f"The sender went away at line {self.stream.next_line}, before its end."
                self.finish("lost its sender", problem)

    def _begin(self, start: wire.Start, resumed: Stream | None = None) -> None:
        check_map(start.map)
        detector = self.setup.detector(start)
        if resumed:
            self.ended.append(resumed.finish("goes on after a long gap", None))
            self.stream = None
        self.finish("was replaced")
        if self.closed:
            raise InputError("The runtime is stopping.")
        self._streams += 1
        recording = None
        if self.folder:
            name = "" if self.options.once and self._streams == 1 else f"stream-{self._streams:04}"
            in_use = msgspec.structs.replace(start, saturation=detector.calibration.saturation)
            recording = Recording(self.folder / name, in_use, self.options.keep_raw)
        self.stream = Stream(Account(start, self.outlets, recording), self.setup, detector)
        self.stream.account.gap(
            range(resumed.next_line if resumed else 0, start.line), "not received"
        )
        log.info("Stream %s has started.", start.stream)

    def _refuse_if_connected(self, stream: Stream) -> None:
        if self._warn("Another camera asked to start a stream."):
            raise InputError(f"Another camera is sending the stream {stream.start.stream}.")

    def _warn(self, reason: str) -> bool:
        """False if the camera has gone, which ZeroMQ tells only when it is sent something."""
        return self.inlet.reply(self.peer, {"type": "warning", "reason": reason})

    def _done_before(self, peer: bytes, name: str) -> wire.Header | None:
        """The `done` of a stream that has ended. For any other, the peer is asked to announce."""
        done = next((done for done in reversed(self.ended) if done["stream"] == name), None)
        if done is None:
            self.inlet.complain(peer, "announce", f"The stream {name} has not started.")
        return done
