"""Reading back what a recording holds beside its raw lines."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import msgspec

from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.protocol import wire

START_FILE, LINES_FILE = "start.json", "lines.csv"
LINE_COLUMNS = ("line", "time", *wire.Fix.__struct_fields__)
TimeAndFix = tuple[float, list[float] | None]  # a line's time and fix


def recorded_start(scene: Path) -> wire.Start | None:
    """Return the stream's `start` message, if the scene is a recording still in its folder."""
    if scene.stem != "raw" or not (path := scene.with_name(START_FILE)).is_file():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=wire.Start)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); move it away to go without.") from error


def recorded_times_and_fixes(scene: Path, line: int) -> Iterator[TimeAndFix]:
    """Yield the time and the fix (the camera's position and heading) of each line from `line` on.

    The iterator never ends. A line that was not recorded gets a nearby line's time and no fix.
    """
    path, time = scene.with_name(LINES_FILE), 0.0
    with path.open(encoding="utf-8", errors="replace") as file:
        for row, text in enumerate(file, 1):
            if row == 1 or not text.endswith("\n"):  # the column names, or a truncated row
                continue
            try:
                number, time, *fix = (float(cell or "nan") for cell in text.strip().split(","))
                skipped = int(number) - line
                if skipped < 0 or len(fix) != len(LINE_COLUMNS) - 2:
                    raise ValueError
            except (ValueError, OverflowError):
                raise InputError(f"Row {row} of {path} is not as it was recorded.") from None
            yield from repeat((time, None), skipped)
            yield time, fix
            line += skipped + 1
    yield from repeat((time, None))
