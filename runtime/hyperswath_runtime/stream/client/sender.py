"""The camera's end of a stream."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zmq

from hyperswath_core.arrays import Array, spans
from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import (
    NOBLOCK,
    StreamError,
    Transport,
    has_message,
    milliseconds,
    no_answer,
    send_frames,
)

log = logging.getLogger(__name__)

QUEUE_BYTES = 64 << 20


class Sender:
    """Sends lines of (samples, bands) to `hyperswath run`.

    `description` takes the optional fields of the protocol's `start` message, such as
    `wavelength_nm`. `send` never waits, and drops lines that find the queue full, unless `wait` is
    set or the runtime has said that it is lossless. Each wait ends after `timeout_s`.
    """

    def __init__(
        self,
        endpoint: str,
        samples: int,
        bands: int,
        dtype: Any = "<u2",
        layout: wire.Layout = "bil",
        *,
        wait: bool = False,
        timeout_s: float = 30.0,
        keys: str | Path | None = None,
        **description: Any,
    ) -> None:
        if unknown := set(description) - set(wire.Start.__struct_fields__):
            raise InputError(f"A stream has no {', '.join(sorted(unknown))}.")
        shape = {"samples": samples, "bands": bands, "dtype": np.dtype(dtype).str, "layout": layout}
        fields = {"type": "start", "stream": secrets.token_hex(6), **shape, **description}
        plain = msgspec.to_builtins(fields, enc_hook=lambda value: value.tolist())
        start, _ = wire.decode_request([memoryview(wire.encode(plain))])
        assert isinstance(start, wire.Start)
        self.start, self.line = start, start.line
        self.endpoint, self.wait, self.timeout_s = endpoint, wait, timeout_s
        self._timeout_ms = milliseconds(timeout_s)
        self.lossless = False
        self.lines_dropped = 0  # counts only lines that this sender dropped before sending
        self._replies: dict[str, wire.Header] = {}
        self._needs_start = True
        self._transport = Transport(Path(keys) if keys else None)
        self._socket = self._transport.connect(zmq.DEALER, endpoint, 100, 4)
        self._socket.sndtimeo = self._timeout_ms
        self._largest_message_bytes, self._dropped_in_a_row = 0, 0
        self._handle_replies()

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and not self._socket.closed:
            self.close()
        self._transport.close(0)

    def wait_until_ready(self) -> wire.Header:
        """Wait for the runtime to accept the stream, and return its `ready` reply."""
        return self._wait_for_reply("ready", lambda: None)

    def send(
        self,
        lines: Array,
        times: Sequence[float] | None = None,
        nav: Sequence[Sequence[float] | None] | None = None,
        copy: bool = True,
    ) -> None:
        """Send an array of (lines, samples, bands), in any memory order.

        If `copy` is false, the caller must never change the array afterwards. For each line,
        `times` has its Unix time; the current time is used by default, and for a value that is not
        finite. `nav` has each line's fix, or None: its latitude, longitude, height above the ground
        in metres and heading in degrees.
        """
        start = self.start
        if lines.shape[1:] != (start.samples, start.bands) or lines.dtype.str != start.dtype:
            raise InputError(
                f"The stream takes (lines, {start.samples}, {start.bands}) of {start.dtype}, "
                f"not {lines.shape} of {lines.dtype.str}."
            )
        now = time.time()
        if times is None:
            times = [now] * len(lines)
        else:
            times = [float(moment) if math.isfinite(moment) else now for moment in times]
        fixes = None if nav is None else [_usable_fix(values) for values in nav]
        if {len(times), len(times if fixes is None else fixes)} != {len(lines)}:
            raise InputError("Give one time, and one fix or None, for each line.")
        for span in spans(len(lines), min(wire.MAX_LINES, wire.MAX_DATA_BYTES // start.line_bytes)):
            self._handle_replies()
            part = lines[span]
            if part.nbytes > self._largest_message_bytes:  # ZeroMQ counts messages, not bytes
                self._largest_message_bytes = part.nbytes
                self._socket.sndhwm = min(max(4, QUEUE_BYTES // part.nbytes), 10_000)
            shape = (len(part), start.samples, start.bands)
            header = wire.Lines(
                start.stream,
                self.line,
                times[span],
                shape,
                start.dtype,
                start.layout,
                fixes and fixes[span],
            )
            if self._try_send(
                [wire.encode(header), wire.as_frame(part, start.layout)], self.wait, copy
            ):
                self._dropped_in_a_row = 0
            else:
                self.lines_dropped += len(part)
                self._dropped_in_a_row += len(part)
                # The runtime rejects a jump of over MAX_JUMP lines without a new `start`. Send one
                # at half of that, since a broken link may also have lost lines that were sent.
                self._needs_start |= self._dropped_in_a_row > wire.MAX_JUMP // 2
            self.line += len(part)

    def close(self) -> wire.Header:
        """End the stream, and return the runtime's `done` reply with its counts."""

        def end() -> None:
            self._try_send([wire.encode(wire.End(self.start.stream, self.line))], wait=True)

        self.wait = True  # a `start` that has to precede the `end` must not be dropped
        try:
            self._handle_replies()
            end()
            done = self._wait_for_reply("done", end)
        finally:
            self._transport.close(0)
        if done["problem"]:
            raise StreamError(done["problem"])
        return done

    def _try_send(self, frames: list[Any], wait: bool, copy: bool = True) -> bool:
        """Queue a message. Return False if it was dropped because the queue is full."""
        try:
            send_frames(self._socket, frames, 0 if wait or self.lossless else NOBLOCK, copy)
        except zmq.Again:
            if wait or self.lossless:
                raise no_answer(self.endpoint, self.timeout_s) from None
            return False
        return True

    def _handle_replies(self) -> bool:
        """Handle the replies that have arrived, and send `start` if the runtime needs it.

        Returns True if `start` was needed.
        """
        if self._socket.closed:
            raise StreamError("The stream has ended; make a new Sender.")
        while has_message(self._socket):
            reply = wire.decode_header(self._socket.recv())
            self._replies[reply["type"]] = reply
            if reply["type"] == "refused":
                raise StreamError(f"The runtime refused the stream. {reply['reason']}")
            if reply["type"] in ("malformed", "warning"):
                log.warning("The runtime says: %s", reply["reason"])
            self.lossless = reply.get("lossless", self.lossless)
            self._needs_start |= reply["type"] == "announce"
        if not self._needs_start:
            return False
        start = msgspec.structs.replace(self.start, line=self.line)
        self._needs_start = not self._try_send([wire.encode(start)], self.wait)
        return True

    def _wait_for_reply(self, kind: str, ask_again: Callable[[], None]) -> wire.Header:
        """Wait for a reply of this kind, calling `ask_again` each time that `start` is resent."""
        while kind not in self._replies:
            if not self._socket.poll(self._timeout_ms):
                raise no_answer(self.endpoint, self.timeout_s)
            if self._handle_replies():
                ask_again()
        return self._replies[kind]


def _usable_fix(values: Sequence[float] | None) -> wire.Fix | None:
    """Convert navigation values to a `Fix`, or to None if they are not usable.

    A GPS receiver with no lock reports NaN or nonsense, and the line must still be sent.
    """
    if values is None:
        return None
    names, numbers = wire.Fix.__struct_fields__, np.array(values, float)
    if numbers.shape != (len(names),):
        raise InputError(f"A fix is ({', '.join(names)}), not {values!r:.60}.")
    fields = dict(zip(names, numbers.tolist(), strict=True))
    try:
        return msgspec.convert(fields, wire.Fix) if math.isfinite(sum(fields.values())) else None
    except msgspec.ValidationError:
        return None
