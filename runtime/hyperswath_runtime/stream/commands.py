"""Carrying out commands in flight, one at a time, and answering them."""

import time
from collections.abc import Callable
from dataclasses import replace

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.cameras import SILENT_S, Cameras
from hyperswath_runtime.stream.changes import Change, ModelChange, ReferenceChange
from hyperswath_runtime.stream.setup import Setup
from hyperswath_runtime.stream.stream import Stream


class Commands:
    def __init__(self, cameras: Cameras, status: Callable[[], wire.Header]) -> None:
        self._cameras, self._inlet, self._status = cameras, cameras.inlet, status
        self._change: Change | None = None
        self._asked = 0.0

    def begin(self, peer: bytes, request: wire.Request, data: Array) -> None:
        if isinstance(request, wire.Status):
            self._inlet.reply(peer, self._status())
            return
        if self._change:
            raise InputError("An earlier command is still being carried out.")
        setup, stream, self._asked = self._cameras.setup, self._cameras.stream, time.monotonic()
        if isinstance(request, wire.Model):
            self._change = ModelChange(peer, setup, stream, data)
        elif isinstance(request, wire.Reference):
            self._change = ReferenceChange(peer, setup, stream, request)
        elif isinstance(request, wire.Rate):
            setup = replace(setup, false_alarm_rate=request.false_alarm_rate)
            self._adopt(setup, stream.detector if stream else None)
            self._inlet.reply(peer, self._status())

    def take(self, stream: Stream, run: Run) -> Run:
        """What is left of the run once a reference has had its lines."""
        if self._change and self._change.stream is stream and (taken := self._change.take(run)):
            stream.account.gap(range(run.line, run.line + taken), "reference")
            return run[taken:]
        return run

    def follow(self) -> None:
        """Answer the command under way, once it is ready or can no longer be."""
        if not (change := self._change):
            return
        if change.outcome:
            if change.outcome.done():
                self._complete(change)
        elif change.stream is not self._cameras.stream:
            self.abandon("The stream ended too soon.")
        elif time.monotonic() - max(self._asked, self._cameras.heard) > SILENT_S:
            # Lines that come much later are of the ground, not of the shutter or the panel.
            self.abandon(f"The camera has sent no line for {SILENT_S:g} s.")

    def abandon(self, reason: str) -> None:
        if self._change:
            self._inlet.complain(self._change.peer, "refused", f"Nothing was changed. {reason}")
            self._change = None

    def _complete(self, change: Change) -> None:
        assert change.outcome
        stream = self._cameras.stream
        try:
            setup, detector = change.outcome.result()
            if stream and stream is not change.stream:
                detector = setup.detector(stream.start)
            self._adopt(setup, detector)
        except Exception as error:  # no command, however bad, may end the flight
            self.abandon(str(error))
        else:
            self._change = None
            self._inlet.reply(change.peer, self._status())

    def _adopt(self, setup: Setup, detector: Detector | None) -> None:
        setup.check_rate()
        change = {
            "model": setup.model.id,
            "classes": setup.model.classes,
            "thresholds": setup.thresholds.tolist(),
        }
        if self._cameras.stream and detector:
            self._cameras.stream.switch(setup, detector)
        self._cameras.setup = setup
        self._cameras.outlets.publisher.send("events", {"type": "changed", **change})
