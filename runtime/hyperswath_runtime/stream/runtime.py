"""The loop behind `hyperswath run`: take messages, score a batch, and go round.

One thread does it all. ZeroMQ receives in the background, and the kernel reads its frames in place.
"""

import logging
import math
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from hyperswath_core.arrays import Array
from hyperswath_core.errors import HyperswathError, InputError
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.changes import Change, ModelChange, ReferenceChange
from hyperswath_runtime.stream.health import Health
from hyperswath_runtime.stream.inlet import Inlet
from hyperswath_runtime.stream.publisher import Publisher
from hyperswath_runtime.stream.recorder import Recorder
from hyperswath_runtime.stream.recording import Recording, claim_folder, write_summary
from hyperswath_runtime.stream.setup import Setup
from hyperswath_runtime.stream.stream import Outlets, Stream
from hyperswath_runtime.stream.transport import Transport

log = logging.getLogger(__name__)

TICK_S = 1.0  # between status messages
WAKE_S = 0.02  # the longest sleep, and so the delay in noticing a signal or a finished command
RECEIVE_S = 0.005  # the most that receiving may take before a batch has its turn
DRAIN_S = 0.25  # of receiving after a request to stop
ALIVE_S = 2.0  # a camera that has sent lines this lately keeps its place
ENDED_KEPT = 100


@dataclass(frozen=True)
class Options:
    input: str
    output: str | None = None
    lossless: bool = False
    once: bool = False
    folder: Path | None = None
    keep_raw: bool = True


class Runtime:
    def __init__(self, setup: Setup, options: Options, transport: Transport) -> None:
        setup.check_rate()
        self.setup = replace(setup, backend=setup.detector(None).backend)
        self.options = options
        self.inlet = Inlet(transport, options.input)
        self.outlets = Outlets(
            Publisher(transport, options.output), Recorder(options.lossless), Health()
        )
        self.folder = options.folder and claim_folder(options.folder)
        self.stream: Stream | None = None
        self.stopping = False  # a signal handler may set this
        self._camera, self._heard = b"", 0.0  # the stream's peer, and when it last sent
        self._streams = 0
        self._ended: deque[wire.Header] = deque(maxlen=ENDED_KEPT)
        self._change: Change | None = None
        self._warned: list[str] = []

    def run(self) -> wire.Header:
        """Serve until stopped, and give the summary."""
        log.info(
            "Listening on %s%s.",
            self.options.input,
            f"; recording in {self.folder}" if self.folder else "",
        )
        next_tick = 0.0
        while not self.stopping:
            self._receive(self._patience())
            self._score()
            if self._change and self._change.outcome and self._change.outcome.done():
                self._complete(self._change)
            if self.outlets.publisher.take_subscriptions():
                if self.stream:
                    self.stream.announce()
                self.outlets.publisher.send("status", self.status())
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + TICK_S
                self._tick()
        until = time.monotonic() + DRAIN_S
        while self.stream and time.monotonic() < until and self._receive(WAKE_S):
            self._score()
        self._end("was stopped")
        self.outlets.recorder.flush()
        summary = self._summary()
        self.outlets.publisher.send("status", self.status())
        if self.folder:
            write_summary(self.folder, summary)
        return summary

    def status(self) -> wire.Header:
        stream, setup, recorder = self.stream, self.setup, self.outlets.recorder
        return {
            "type": "status",
            "time": time.time(),
            "input": self.options.input,
            "lossless": self.options.lossless,
            "backend": setup.backend,
            "model": setup.model.id,
            "classes": setup.model.classes,
            "false_alarm_rate": setup.false_alarm_rate,
            "thresholds": setup.thresholds.tolist(),
            "stream": stream and stream.start.stream,
            **self.outlets.health.figures(),
            "queue_lines": stream.backlog.lines if stream else 0,
            "drift": stream and stream.drift,
            "recording": bool(self.folder) and not recorder.problem,
            "warnings": [*filter(None, [recorder.problem]), *(stream.warnings() if stream else ())],
        }

    def _patience(self) -> float:
        return min(self.stream.backlog.due_in(time.monotonic()), WAKE_S) if self.stream else WAKE_S

    def _receive(self, wait_s: float) -> bool:
        """Take what has come. A lossless runtime leaves the rest with ZeroMQ, to push back."""
        if not self.inlet.socket.poll(math.ceil(1000 * max(0.0, wait_s))):
            return False
        until = time.monotonic() + RECEIVE_S
        while not (self.options.lossless and self.stream and self.stream.backlog.is_full):
            if not (message := self.inlet.receive()):
                break
            peer, frames = message
            try:
                self._handle(peer, *wire.decode_request(frames))
            except InputError as error:
                self.outlets.health.counts["malformed_messages"] += 1
                self.inlet.complain(peer, "malformed", str(error))
            if time.monotonic() > until:
                break
        return True

    def _score(self) -> None:
        if stream := self.stream:
            now = time.monotonic()
            for lines in () if self.options.lossless else stream.backlog.shed(now):
                stream.gap(lines, "overload")
            if stream.backlog.due_in(now) <= 0:
                stream.score_batch()

    def _handle(self, peer: bytes, request: wire.Request, data: Array) -> None:
        if isinstance(request, wire.Lines | wire.End):
            self._continue(peer, request, data)
            return
        try:
            if isinstance(request, wire.Start):
                self._start(peer, request)
            else:
                self._command(peer, request, data)
        except HyperswathError as error:
            self.inlet.complain(peer, "refused", str(error))

    def _start(self, peer: bytes, start: wire.Start) -> None:
        old = self.stream
        if not (old and old.goes_on_with(start)):
            if old and peer != self._camera and time.monotonic() - self._heard < ALIVE_S:
                notice = {"type": "warning", "reason": "Another camera asked to start a stream."}
                if self.inlet.reply(self._camera, notice):
                    raise InputError(f"Another camera is sending the stream {old.start.stream}.")
            detector = self.setup.detector(start)
            self._end("was replaced")
            if self.stopping:
                raise InputError("The runtime is stopping.")
            self._streams += 1
            recording = None
            if self.folder:
                name = "" if self.options.once else f"stream-{self._streams:04}"
                recording = Recording(self.folder / name, start, self.options.keep_raw)
            self.stream = Stream(start, self.setup, detector, self.outlets, recording)
            log.info("Stream %s has started.", start.stream)
        self._camera, self._heard = peer, time.monotonic()
        ready = {"type": "ready", "stream": start.stream, "lossless": self.options.lossless}
        self.inlet.reply(peer, ready | {"model": self.setup.model.id})

    def _continue(self, peer: bytes, request: wire.Lines | wire.End, cube: Array) -> None:
        stream = self.stream
        if not stream or stream.start.stream != request.stream:
            done = next((d for d in reversed(self._ended) if d["stream"] == request.stream), None)
            if done is None:
                self.inlet.complain(
                    peer, "announce", f"The stream {request.stream} has not started."
                )
            elif isinstance(request, wire.End):
                self.inlet.reply(peer, done)
            else:
                self.inlet.complain(
                    peer, "refused", f"The stream {request.stream} {done['reason']}."
                )
        elif isinstance(request, wire.End):
            stream.skip_to(request.line)
            self._end("has ended")
            if self.options.lossless:
                self.outlets.recorder.flush()
            self.inlet.reply(peer, self._ended[-1])
        else:
            run = stream.admit(request, cube)
            self._camera, self._heard = peer, run.arrived
            if self._change and (taken := self._change.take(run)):
                stream.gap(range(run.line, run.line + taken), "reference")
                run = run[taken:]
            if len(run.cube):
                stream.backlog.add(run)

    def _end(self, reason: str) -> None:
        if self.stream:
            self._ended.append(self.stream.finish(reason))
            self.stream, self.stopping = None, self.stopping or self.options.once
            if self._change and not self._change.outcome:
                self.inlet.complain(self._change.peer, "refused", f"The stream {reason} too soon.")
                self._change = None

    def _command(self, peer: bytes, request: wire.Request, data: Array) -> None:
        if self._change and not isinstance(request, wire.Status):
            raise InputError("An earlier command is still being carried out.")
        if isinstance(request, wire.Model):
            self._change = ModelChange(peer, self.setup, self.stream, data)
        elif isinstance(request, wire.Reference):
            self._change = ReferenceChange(peer, self.setup, self.stream, request)
        else:
            if isinstance(request, wire.Rate):
                setup = replace(self.setup, false_alarm_rate=request.false_alarm_rate)
                self._adopt(setup, self.stream.detector if self.stream else None)
            self.inlet.reply(peer, self.status())

    def _complete(self, change: Change) -> None:
        assert change.outcome
        self._change = None
        try:
            setup, detector = change.outcome.result()
            if self.stream and self.stream is not change.stream:
                detector = setup.detector(self.stream.start)
            self._adopt(setup, detector)
        except Exception as error:  # no command, however bad, may end the flight
            self.inlet.complain(change.peer, "refused", f"Nothing was changed. {error}")
        else:
            self.inlet.reply(change.peer, self.status())

    def _adopt(self, setup: Setup, detector: Detector | None) -> None:
        setup.check_rate()
        change = {
            "model": setup.model.id,
            "classes": setup.model.classes,
            "thresholds": setup.thresholds.tolist(),
        }
        if self.stream and detector:
            self.stream.switch(setup, detector)
        self.setup = setup
        self.outlets.publisher.send("events", {"type": "changed", **change})

    def _tick(self) -> None:
        if self.stream:
            self.stream.tick()
        status = self.status()
        self.outlets.publisher.send("status", status)
        for warning in status["warnings"]:
            if warning not in self._warned:
                self.inlet.complain(self._camera, "warning", warning)
        self._warned = status["warnings"]
        if folder := self.folder:
            summary = self._summary()
            self.outlets.recorder.submit(lambda: write_summary(folder, summary))

    def _summary(self) -> wire.Header:
        problems = [self.outlets.recorder.problem, *(done["problem"] for done in self._ended)]
        return self.status() | {
            "type": "summary",
            "streams": list(self._ended),
            "problems": list(filter(None, problems)),
        }
