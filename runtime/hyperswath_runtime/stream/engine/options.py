"""The options of `hyperswath run` that stay the same for the whole run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    input: str
    output: str | None = None
    lossless: bool = False
    once: bool = False
    folder: Path | None = None
    keep_raw: bool = True
