"""The schemas of requests and responses.

The OpenAPI description is made from these classes, including their docstrings.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from hyperswath_runtime.detections import record
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import Verdict
from hyperswath_service.follower import State
from hyperswath_service.refusal import Cause

Index = Annotated[int, Field(ge=0, le=2**53, description="Counted from 0.")]
Count = Annotated[int, Field(ge=1, le=2**31)]
Rate = Annotated[float, Field(ge=1e-9, le=0.1, description="Per background pixel.")]
Values = Annotated[list[float | None], Field(description="null where there is no valid value.")]
Wavelengths = Annotated[list[float] | None, Field(description="null if they are not known.")]


class StrictRequest(BaseModel):
    """A misspelt field is refused, since to ignore it would give another result."""

    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _whole_float_to_int(cls, value: object) -> object:
        """Turn a whole float such as 64.0 into an int, since JSON counts it as an integer."""
        return int(value) if isinstance(value, float) and value.is_integer() else value


class Pixel(StrictRequest):
    line: Index
    sample: Index
    stream: str = Field(
        "", max_length=64, description="The request is refused if the buffer holds another stream."
    )


class Window(Pixel):
    """A part of the buffer, from its first line and sample."""

    sample: Index = 0
    lines: Count
    samples: Count | None = Field(None, description="By default, to the line's end.")

    def spans(self, width: int) -> tuple[range, range]:
        """Return the window's ranges of lines and samples, in a stream of this width."""
        across = range(self.sample, self.sample + self.samples if self.samples else width)
        return range(self.line, self.line + self.lines), across


class TileQuery(Window):
    values: Literal["calibrated", "raw", "scores"] = Field(
        "calibrated", description="Float32 in the model's units, as sent, or Pixel Mode's scores."
    )


class ScoreQuery(StrictRequest):
    false_alarm_rate: Rate | None = Field(
        None,
        description="By default, Context Mode uses the runtime's rate, and STIM its own threshold.",
    )
    picture: bool = Field(False, description="Put the PNG in the JSON answer too.")


class RateChange(StrictRequest):
    false_alarm_rate: Rate


class ReferenceChange(StrictRequest):
    which: Literal["dark", "white"]
    lines: int = Field(
        100, ge=1, le=wire.MAX_LINES, description="How many lines to average. They are not scored."
    )


class Switch(StrictRequest):
    on: bool


class Problem(BaseModel):
    error: Cause
    detail: str = Field(description="A sentence for people.")


class Lines(BaseModel):
    line: int = Field(description="The first line.")
    lines: int


class Gap(Lines):
    reason: str


def _from_record(names: Sequence[str]) -> Any:
    """Create a pydantic base class that has the named fields of the detection record."""
    described: dict[str, Any] = {}
    for field in msgspec.structs.fields(record.Detection):
        if field.encode_name in names:
            notes = [meta.description for meta in getattr(field.type, "__metadata__", ())]
            described[field.name] = (
                field.type,
                Field(
                    ... if field.required else field.default,
                    alias=field.encode_name,
                    description=notes[0] if notes else None,
                ),
            )
    return create_model("RecordFields", **described)


class Found(_from_record(record.PIXEL_FIELDS)):  # type: ignore[misc]
    __doc__ = record.Detection.__doc__


def listed(detections: Iterable[record.Detection]) -> list[Found]:
    """Convert detection records to the schema in which responses list them."""
    return list(map(Found.model_validate, map(msgspec.to_builtins, detections)))


class Scored(Lines):
    sample: int
    samples: int
    model: str | None = Field(description="The id of the model that Context Mode used.")
    background: Lines | None = Field(description="The lines that STIM compared a window with.")
    classes: list[str]
    thresholds: list[float] = Field(description="Those of the first line; later ones may differ.")
    highest: Values
    pixels_invalid: int
    found: int = Field(description="The number of detections.")
    detections: list[Found] = Field(description="Up to 10,000 of them, the strongest first.")
    picture: str | None = Field(description="A PNG in base64, if it was asked for.")


class Detection(_from_record(record.FIELDS)):  # type: ignore[misc]
    id: int
    stream: str
    stream_number: int = Field(description="Rises with each stream, whatever its name.")
    verdict: Verdict = Field(
        description="The second look's verdict, or `anomaly` if the sweep found it."
    )
    reason: str | None = Field(description="Why the second look skipped it.")
    context_score: float | None
    context_threshold: float | None
    has_picture: bool = Field(description="Whether its picture and spectrum are kept.")


class DetectionPage(BaseModel):
    detections: list[Detection]
    next_before: int | None = Field(description="`before` for the next page; null on the last.")


class Spectrum(BaseModel):
    line: int
    sample: int
    wavelength_nm: Wavelengths
    values: Values
    scores: Values | None = Field(
        None, description="Pixel Mode's score for each class, if the buffer has it."
    )


class Extent(Lines):
    stream: str
    stream_number: int
    ended: bool
    samples: int
    bands: int
    dtype: str
    size_bytes: int
    capacity_lines: int
    margin: int = Field(description="The most lines that scoring needs to each side of a window.")
    gaps: list[Gap] = Field(description="The latest 1,000 gaps.")


class ModelFacts(BaseModel):
    id: str
    classes: list[str]
    bands: int
    wavelength_nm: Wavelengths
    targets: list[Values] = Field(description="The spectrum learned for each class.")
    background: Values = Field(description="The training background's mean.")
    facts: dict[str, str] = Field(description="As `hyperswath info` prints them.")


class Status(BaseModel):
    state: State
    stream_number: int | None
    samples: int | None
    lines_per_s: float
    model: str = Field(
        description="The service's model. A warning says if the runtime has another."
    )
    sweep: bool
    warnings: list[str] = Field(description="Warnings from the service and the runtime.")
    counts: dict[str, int] = Field(description="The service's counters since it started.")
    open_detections: list[Found] = Field(
        description="Detections that have been growing for over a second."
    )
    runtime: dict[str, Any] | None = Field(
        description="The runtime's latest `status` message; null if it is not answering."
    )


class Health(BaseModel):
    ready: bool
    state: State
