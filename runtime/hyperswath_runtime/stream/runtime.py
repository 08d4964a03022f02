"""The loop behind `hyperswath run`: take messages, score a batch, and go round.

One thread does it all. ZeroMQ receives in the background, and the kernel reads its frames in place.
"""

import logging
import time
from dataclasses import replace

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.cameras import Cameras
from hyperswath_runtime.stream.commands import Commands
from hyperswath_runtime.stream.health import Health
from hyperswath_runtime.stream.inlet import Inlet
from hyperswath_runtime.stream.outlets import Outlets
from hyperswath_runtime.stream.publisher import Publisher
from hyperswath_runtime.stream.recorder import Recorder
from hyperswath_runtime.stream.run_folder import SUMMARY, claim_folder, write_summary
from hyperswath_runtime.stream.setup import Options, Setup
from hyperswath_runtime.stream.transport import Transport

log = logging.getLogger(__name__)

TICK_S = 1.0  # between status messages
WAKE_S = 0.02  # the longest sleep, and so the delay in noticing a signal or a finished command
RECEIVE_S = 0.005  # the most that receiving may take before a batch has its turn
DRAIN_S = 0.25  # of receiving after a request to stop


class Runtime:
    def __init__(self, setup: Setup, options: Options, transport: Transport) -> None:
        setup.check_rate()
        setup = replace(setup, backend=setup.detector(None).backend)
        self.options = options
        self.inlet = Inlet(transport, options.input)
        self.outlets = Outlets(
            Publisher(transport, options.output), Recorder(options.lossless), Health()
        )
        self.folder = options.folder and claim_folder(options.folder)
        self.cameras = Cameras(setup, options, self.folder, self.inlet, self.outlets)
        self.commands = Commands(self.cameras, self.status)
        self._warned: list[str] = []

    def run(self) -> wire.Header:
        """Serve until stopped, and give the summary."""
        log.info(
            "Listening on %s%s.",
            self.options.input,
            f"; recording in {self.folder}" if self.folder else "",
        )
        next_tick = 0.0
        while not self.cameras.closed:
            self._receive(self._patience())
            self._score()
            self.commands.follow()
            if self.outlets.publisher.take_subscriptions():
                if self.cameras.stream:
                    self.cameras.stream.announce()
                self.outlets.publisher.send("status", self.status())
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + TICK_S
                self._tick()
        return self._wind_up()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.cameras.closed = True

    def status(self) -> wire.Header:
        stream, setup, recorder = self.cameras.stream, self.cameras.setup, self.outlets.recorder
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
        stream = self.cameras.stream
        return min(stream.backlog.due_in(time.monotonic()), WAKE_S) if stream else WAKE_S

    def _receive(self, wait_s: float) -> bool:
        """Take what has come. A lossless runtime leaves the rest with ZeroMQ, to push back."""
        if not self.inlet.wait(wait_s):
            return False
        cameras, until = self.cameras, time.monotonic() + RECEIVE_S
        while not (self.options.lossless and cameras.stream and cameras.stream.backlog.is_full):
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
        if stream := self.cameras.stream:
            now = time.monotonic()
            for lines in () if self.options.lossless else stream.backlog.shed(now):
                stream.account.gap(lines, "overload")
            if stream.backlog.due_in(now) <= 0:
                stream.score_batch()

    def _handle(self, peer: bytes, request: wire.Request, data: Array) -> None:
        if isinstance(request, wire.Lines):
            if (run := self.cameras.admit(peer, request, data)) and (stream := self.cameras.stream):
                run = self.commands.take(stream, run)
                if len(run.cube):
                    stream.backlog.add(run)
        elif isinstance(request, wire.End):
            self.cameras.end(peer, request)
        else:
            try:
                if isinstance(request, wire.Start):
                    self.cameras.start(peer, request)
                else:
                    self.commands.begin(peer, request, data)
            except Exception as error:  # no request, however odd, may end the flight
                self.inlet.complain(peer, "refused", str(error))

    def _tick(self) -> None:
        self.cameras.watch()
        if self.cameras.stream:
            self.cameras.stream.tick()
        status = self.status()
        self.outlets.publisher.send("status", status)
        for warning in status["warnings"]:
            if warning not in self._warned:
                self.inlet.complain(self.cameras.peer, "warning", warning)
        self._warned = status["warnings"]
        if folder := self.folder:
            summary = self._summary()
            self.outlets.recorder.syncer.submit(
                folder / SUMMARY, lambda: write_summary(folder, summary)
            )

    def _wind_up(self) -> wire.Header:
        recorder, until = self.outlets.recorder, time.monotonic() + DRAIN_S
        while self.cameras.stream and time.monotonic() < until and self._receive(WAKE_S):
            self._score()
        self.cameras.finish("was stopped")
        self.commands.abandon("The runtime is stopping.")
        if folder := self.folder:  # through the recorder, which gives up on a disk that hangs
            recorder.flush()
            recorder.syncer.submit(folder / SUMMARY, lambda: write_summary(folder, self._summary()))
            recorder.close()
        self.outlets.publisher.send("status", self.status())
        return self._summary()

    def _summary(self) -> wire.Header:
        ended = list(self.cameras.ended)
        problems = [self.outlets.recorder.problem, *(done["problem"] for done in ended)]
        return self.status() | {
            "type": "summary",
            "streams": ended,
            "problems": list(filter(None, problems)),
        }
