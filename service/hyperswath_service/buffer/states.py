"""The states that the runtime scored the buffer's lines with."""

from dataclasses import dataclass

from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_service.buffer.ring import NEVER
from hyperswath_service.refusal import Refusal


@dataclass(frozen=True, eq=False)
class Period:
    """How the lines from `line` on were scored. `record` is None if its message was lost."""

    line: int
    record: StateRecord | None = None
    state: FlightState | None = None  # None if the lines were scored frozen


@dataclass(frozen=True)
class StateHistory:
    """A stream's periods, the oldest first. It has none if the runtime has reported none."""

    periods: tuple[Period, ...] = ()

    def with_newest(self, period: Period, oldest_line: int) -> "StateHistory":
        """Return the history with a period added, and without those before `oldest_line`."""
        periods = (*(old for old in self.periods if old.line < period.line), period)
        return StateHistory(periods[sum(later.line <= oldest_line for later in periods[1:]) :])

    def covering(self, lines: range) -> list[tuple[range, Period]]:
        """Split the lines by period. Refuse them if the state of any has been missed."""
        if not self.periods:
            return [(lines, Period(0))]
        periods, found = (Period(0), *self.periods), []
        for period, stop in zip(periods, [*(x.line for x in self.periods), NEVER], strict=True):
            if not (part := range(max(lines.start, period.line), min(lines.stop, stop))):
                continue
            if not period.record:
                # The runtime sends its newest state again when asked, but no older one.
                raise Refusal(
                    "not_yet" if stop == NEVER else "gap",
                    f"The service has missed the state that line {part.start} was scored with.",
                )
            found.append((part, period))
        return found
