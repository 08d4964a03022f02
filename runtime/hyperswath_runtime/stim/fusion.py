"""How three descriptors become one score, and the file that holds a tuned choice."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

import msgspec

from hyperswath_core.errors import InputError
from hyperswath_core.files import atomic_path
from hyperswath_core.model.thresholds import RATES
from hyperswath_runtime.stim.window_size import RADIUS, check_radius, reach_of

Kind = Literal["default", "paper"]
Weights = tuple[float, float, float]
CLASSES = ("anomaly",)
FORMAT, VERSION = "hyperswath-stim-weights", 1
LARGEST_FILE = 1 << 24
RARE_RATE = 1e-4  # the false-alarm rate wherever one is needed and none was chosen


@dataclass(frozen=True)
class Fusion:
    """The settings that combine the three descriptors into one score and threshold it.

    The `default` kind uses the guarded energy (see `descriptors.py`), and scales each descriptor by
    its median and spread. The `paper` kind scales by the minimum and maximum.
    """

    kind: Kind = "default"
    weights: Weights = (0.7, 0.3, 0.0)  # energy, uncertainty, divergence; only ratios count
    radius: int = RADIUS
    false_alarm_rate: float | None = None  # None: the default threshold of `Baseline`
    threshold: float | None = None  # a fixed score threshold, which overrides the false-alarm rate

    def __post_init__(self) -> None:
        check_radius(self.radius)
        if len(self.weights) != 3 or min(self.weights) < 0 or not 0 < sum(self.weights) < math.inf:
            raise InputError(
                f"The weights must be three numbers, none negative and not all zero, "
                f"not {', '.join(map(str, self.weights))}."
            )
        if self.false_alarm_rate is not None and not RATES[0] <= self.false_alarm_rate <= RATES[-1]:
            raise InputError(
                f"The false-alarm rate must be from {RATES[0]:g} to {RATES[-1]:g}, "
                f"not {self.false_alarm_rate:g}."
            )

    @property
    def reach(self) -> int:
        """How many lines or samples to each side of a pixel its score depends on."""
        return reach_of(self.radius, self.kind == "default")

    def __str__(self) -> str:
        weights = ", ".join(f"{weight / sum(self.weights):.3f}" for weight in self.weights)
        return f"{self.kind} fusion, weights {weights}, radius {self.radius}"


DEFAULT = Fusion()
EQUAL = Fusion("paper", (1 / 3, 1 / 3, 1 / 3), false_alarm_rate=RARE_RATE, threshold=0.5)
NAMED = {
    "default": DEFAULT,
    "equal": EQUAL,
    "published": replace(EQUAL, weights=(0.36, 0.633, 0.007)),
}


def choose_fusion(
    weights: str | None = None,
    kind: Kind | None = None,
    radius: int | None = None,
    false_alarm_rate: float | None = None,
) -> Fusion:
    """Build a fusion from a command's options.

    `weights` is three numbers such as `0.5,0.4,0.1`, a name in `NAMED`, or a weights file's path.
    """
    fusion = EQUAL if kind == "paper" else DEFAULT
    if weights is None:
        pass
    elif weights.lower() in NAMED:
        fusion = NAMED[weights.lower()]
    elif "," in weights and not Path(weights).exists():
        fusion = replace(fusion, weights=_parse_weights(weights))
    else:
        fusion = load_fusion(Path(weights))
        if radius not in (None, fusion.radius):
            raise InputError(f"{weights} was tuned for radius {fusion.radius}, not {radius}.")
    if kind not in (None, fusion.kind):
        raise InputError(f"The weights {weights} are for the {fusion.kind} fusion, not {kind}.")
    if false_alarm_rate is not None:
        fusion = replace(fusion, false_alarm_rate=false_alarm_rate, threshold=None)
    return fusion if radius is None else replace(fusion, radius=radius)


def _parse_weights(text: str) -> Weights:
    try:
        energy, uncertainty, divergence = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{text} is neither a file nor three weights like 0.5,0.4,0.1.") from None
    return energy, uncertainty, divergence


@dataclass(frozen=True)
class _Heading:
    format: str
    version: int


@dataclass(frozen=True)
class _Choice:
    chosen: dict[str, object]


def load_fusion(path: Path) -> Fusion:
    """Read the chosen fusion from a weights file that `hyperswath tune` wrote."""
    if not path.is_file():
        raise InputError(
            f"There is no file {path}. Weights are a file, A,G,D, or one of {', '.join(NAMED)}."
        )
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST_FILE)
    try:
        heading = msgspec.json.decode(text, type=_Heading)
        if heading != _Heading(FORMAT, VERSION):
            raise InputError(f"it is {heading.format} {heading.version}, not {FORMAT} {VERSION}")
        chosen = msgspec.json.decode(text, type=_Choice).chosen
        if unknown := set(chosen) - {field.name for field in fields(Fusion)}:
            raise InputError(f"{unknown.pop()!r} is not a setting")
        # In version 1, a file that leaves the rate out means this rate, not the default threshold.
        return msgspec.convert({"false_alarm_rate": RARE_RATE} | chosen, Fusion)
    except (msgspec.DecodeError, InputError) as error:
        reason = str(error).rstrip(".")
        raise InputError(f"{path} is not a weights file that can be used: {reason}.") from None


def save_fusion(path: Path, chosen: Fusion, **record: object) -> None:
    """Write a weights file.

    `record` adds fields for people and other programs, which `load_fusion` does not read.
    """
    document = {"format": FORMAT, "version": VERSION, "chosen": chosen, **record}
    with atomic_path(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=1))
