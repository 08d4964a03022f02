"""The loop behind `hyperswath run`: receive messages, score the waiting lines, and repeat.

One thread runs the loop. ZeroMQ receives in the background, another thread fits adaptation's
states, and the scoring kernel reads the received frames without copying them.
"""

import logging
import time
from dataclasses import replace

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.engine.cameras import Cameras
from hyperswath_runtime.stream.engine.commands import CommandHandler
from hyperswath_runtime.stream.engine.health import Health
from hyperswath_runtime.stream.engine.input_socket import InputSocket
from hyperswath_runtime.stream.engine.live_setup import LiveSetup
from hyperswath_runtime.stream.engine.options import RunOptions
from hyperswath_runtime.stream.engine.outputs import RuntimeOutputs
from hyperswath_runtime.stream.engine.publisher import Publisher
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import Transport
from hyperswath_runtime.stream.recording.run_folder import SUMMARY, claim_folder, write_summary
from hyperswath_runtime.stream.recording.write_queue import WriteQueue

log = logging.getLogger(__name__)

TICK_S = 1.0  # between status messages
WAKE_S = 0.02  # the longest sleep, and so the delay in noticing a signal or a finished command
RECEIVE_S = 0.005  # the longest that the loop receives before it turns to scoring
DRAIN_S = 0.25  # the longest that the loop keeps receiving after a request to stop


class Runtime:
    """Scores the lines that cameras send, answers commands, and publishes and records results."""

    def __init__(self, setup: ScoringSetup, options: RunOptions, transport: Transport) -> None:
        setup.check_rate()
        setup = replace(setup, backend=setup.detector(None).backend)
        self.options = options
        self.input_socket = InputSocket(transport, options.input)
        self.shared_outputs = RuntimeOutputs(
            Publisher(transport, options.output), WriteQueue(options.lossless), Health()
        )
        self.folder = options.folder and claim_folder(options.folder)
        self.setup = LiveSetup(setup, self.shared_outputs.publisher)
        self.cameras = Cameras(
            self.setup, options, self.folder, self.input_socket, self.shared_outputs
        )
        self.commands = CommandHandler(self.setup, self.cameras, self.status)
        self._warned: list[str] = []
        self._warnings_seen = 0

    def run(self) -> wire.Header:
        """Serve until stopped, and return the run's summary."""
        log.info(
            "Listening on %s%s.",
            self.options.input,
            f"; recording in {self.folder}" if self.folder else "",
        )
        next_tick = 0.0
        while not self.cameras.closed:
            self._receive(self._max_wait_s())
            self._score()
            self.commands.check_pending()
            if self.shared_outputs.publisher.take_subscriptions():
                if self.cameras.stream:
                    self.cameras.stream.announce()
                self.shared_outputs.publisher.send("status", self.status())
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + TICK_S
                self._tick()
        return self._shut_down()

    def stop(self) -> None:
        """Ask the loop to stop. This is safe to call from a signal handler."""
        self.cameras.closed = True

    def status(self) -> wire.Header:
        stream, setup, write_queue = (
            self.cameras.stream,
            self.setup.current,
            self.shared_outputs.write_queue,
        )
        return {
            "type": "status",
            "time": time.time(),
            "input": self.options.input,
            "lossless": self.options.lossless,
            "backend": setup.backend,
            "model": setup.model.id,
            "classes": setup.model.classes,
            "false_alarm_rate": setup.false_alarm_rate,
            "thresholds": (stream or setup).thresholds.tolist(),
            "adapts": setup.adapts,
            "adaptation": stream and stream.record,
            "stream": stream and stream.start.stream,
            **self.shared_outputs.health.figures(),
            "queue_lines": stream.batches.backlog.lines if stream else 0,
            "drift": stream and stream.drift,
            "recording": bool(self.folder) and not write_queue.problem,
            "warnings": [
                *filter(None, [write_queue.problem]),
                *(stream.warnings() if stream else ()),
            ],
        }

    def _max_wait_s(self) -> float:
        stream = self.cameras.stream
        return min(stream.batches.wait_s(time.monotonic()), WAKE_S) if stream else WAKE_S

    def _receive(self, wait_s: float) -> bool:
        """Handle the messages that have come, and return False if none came within `wait_s`.

        Once a lossless runtime has all the lines that it takes at once, it leaves the other
        messages in ZeroMQ's queue, which holds the sender back.
        """
        if not self.input_socket.wait(wait_s):
            return False
        cameras, until = self.cameras, time.monotonic() + RECEIVE_S
        while not (cameras.stream and cameras.stream.batches.holds_sender_back):
            if not (message := self.input_socket.receive()):
                break
            peer, frames = message
            try:
                self._handle(peer, *wire.decode_request(frames))
            except InputError as error:
                self.shared_outputs.health.counts["malformed_messages"] += 1
                self.input_socket.complain(peer, "malformed", str(error))
            if time.monotonic() > until:
                break
        return True

    def _score(self) -> None:
        if stream := self.cameras.stream:
            now = time.monotonic()
            for lines in stream.batches.shed(now):
                stream.outputs.gap(lines, "overload")
            if stream.batches.backlog.due_in(now) <= 0:
                stream.score_batch()

    def _handle(self, peer: bytes, request: wire.Request, data: Array) -> None:
        if isinstance(request, wire.Lines):
            if (block := self.cameras.admit(peer, request, data)) and (
                stream := self.cameras.stream
            ):
                block = self.commands.take(stream, block)
                if len(block.cube):
                    stream.batches.add(block)
        elif isinstance(request, wire.End):
            self.cameras.end(peer, request)
        else:
            try:
                if isinstance(request, wire.Start):
                    self.cameras.start(peer, request)
                else:
                    self.commands.begin(peer, request, data)
            except Exception as error:  # a bad request must never stop the runtime
                self.input_socket.complain(peer, "refused", str(error))

    def _tick(self) -> None:
        self.cameras.watch()
        if self.cameras.stream:
            self.cameras.stream.tick()
        status = self.status()
        self.shared_outputs.publisher.send("status", status)
        self._warn(status["warnings"])
        if folder := self.folder:
            summary = self._summary()
            self.shared_outputs.write_queue.syncer.submit(
                folder / SUMMARY, lambda: write_summary(folder, summary)
            )

    def _warn(self, current: list[str]) -> None:
        """Report the warnings that are new, also those that came and went since the last call."""
        seen = self.shared_outputs.health.warnings
        for warning in dict.fromkeys(seen[self._warnings_seen :] + current):
            if warning not in self._warned:
                self.input_socket.complain(self.cameras.peer, "warning", warning)
        self._warned, self._warnings_seen = current, len(seen)

    def _shut_down(self) -> wire.Header:
        write_queue, until = self.shared_outputs.write_queue, time.monotonic() + DRAIN_S
        while self.cameras.stream and time.monotonic() < until and self._receive(WAKE_S):
            self._score()
        self.cameras.finish("was stopped")
        self._warn([])
        self.commands.abandon("The runtime is stopping.")
        # Write the summary through the write queue, which gives up on a disk that hangs.
        if folder := self.folder:
            write_queue.flush()
            write_queue.syncer.submit(
                folder / SUMMARY, lambda: write_summary(folder, self._summary())
            )
            write_queue.close()
        self.shared_outputs.publisher.send("status", self.status())
        return self._summary()

    def _summary(self) -> wire.Header:
        ended = list(self.cameras.ended)
        problems = [self.shared_outputs.write_queue.problem, *(done["problem"] for done in ended)]
        status = self.status()
        return status | {
            "type": "summary",
            "warnings": list(
                dict.fromkeys(self.shared_outputs.health.warnings + status["warnings"])
            ),
            "streams": ended,
            "problems": list(filter(None, problems)),
        }
