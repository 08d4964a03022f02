"""Carrying out commands while the runtime runs, one at a time, and answering them."""

import time
from collections.abc import Callable
from dataclasses import replace

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.engine.cameras import SILENT_S, Cameras
from hyperswath_runtime.stream.engine.changes import ModelChange, PendingChange, ReferenceChange
from hyperswath_runtime.stream.engine.live_setup import LiveSetup
from hyperswath_runtime.stream.engine.stream import Stream
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock


class CommandHandler:
    """Answers status and rate commands at once, and tracks one model or reference change."""

    def __init__(
        self, setup: LiveSetup, cameras: Cameras, status: Callable[[], wire.Header]
    ) -> None:
        self._cameras, self._input_socket, self._status = cameras, cameras.input_socket, status
        self._setup = setup
        self._change: PendingChange | None = None
        self._began_at = 0.0

    def begin(self, peer: bytes, request: wire.Request, data: Array) -> None:
        """Start a command. Raise InputError for a change while an earlier one is under way."""
        if isinstance(request, wire.Status):
            self._input_socket.reply(peer, self._status())
            return
        if self._change:
            raise InputError("An earlier command is still being carried out.")
        setup, stream, self._began_at = self._setup.current, self._cameras.stream, time.monotonic()
        if isinstance(request, wire.Model):
            self._change = ModelChange(peer, setup, stream, data)
        elif isinstance(request, wire.Reference):
            self._change = ReferenceChange(peer, setup, stream, request)
        elif isinstance(request, wire.Rate):
            setup = replace(setup, false_alarm_rate=request.false_alarm_rate)
            self._setup.adopt(setup, stream, stream.detector if stream else None)
            self._input_socket.reply(peer, self._status())

    def take(self, stream: Stream, block: LineBlock) -> LineBlock:
        """Give a pending reference the lines that it needs, and return the rest of the block."""
        if self._change and self._change.stream is stream and (taken := self._change.take(block)):
            stream.outputs.gap(range(block.line, block.line + taken), "reference")
            return block[taken:]
        return block

    def check_pending(self) -> None:
        """Complete the pending command if it is ready, or refuse it if it can no longer finish."""
        if not (change := self._change):
            return
        if change.outcome:
            if change.outcome.done():
                self._complete(change)
        elif change.stream is not self._cameras.stream:
            self.abandon("The stream ended too soon.")
        elif time.monotonic() - max(self._began_at, self._cameras.last_heard) > SILENT_S:
            # Lines that came much later would show the ground, not the closed shutter or the white
            # panel.
            self.abandon(f"The camera has sent no line for {SILENT_S:g} s.")

    def abandon(self, reason: str) -> None:
        """Drop the pending command, if any, and tell its sender why."""
        if self._change:
            self._input_socket.complain(
                self._change.peer, "refused", f"Nothing was changed. {reason}"
            )
            self._change = None

    def _complete(self, change: PendingChange) -> None:
        assert change.outcome
        stream = self._cameras.stream
        try:
            setup, detector = change.outcome.result()
            if stream and stream is not change.stream:
                detector = setup.detector(stream.start)
            self._setup.adopt(setup, stream, detector)
        except Exception as error:  # a bad command must never stop the runtime
            self.abandon(str(error))
        else:
            self._change = None
            self._input_socket.reply(change.peer, self._status())
