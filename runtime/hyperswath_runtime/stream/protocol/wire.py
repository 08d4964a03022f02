"""Encoding and decoding the messages of docs/protocol.md. Nothing here touches a socket."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.envi import INTERLEAVE_AXES
from hyperswath_core.sensor.bands import Bands

VERSION = 1
MAX_HEADER_BYTES = 1 << 20
MAX_DATA_BYTES = 32 << 20
MAX_LINES = 4096  # in one message
MAX_JUMP = 100_000  # lines; a number further ahead is taken to be corrupt
TOPICS = ("scores", "detections", "lines", "events", "status", "adaptation")

Header = dict[str, Any]
Layout = Literal["bil", "bip"]
StreamId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}\Z")]
LineNumber = Annotated[int, Meta(ge=0, lt=1 << 53)]
Count = Annotated[int, Meta(ge=1, le=MAX_LINES)]
Samples = Annotated[int, Meta(ge=1, le=65_536)]
BandCount = Annotated[int, Meta(ge=1, le=4096)]
Positive = Annotated[float, Meta(gt=0)]
DataType = Annotated[str, Meta(pattern=r"^(\|u1|[<>]([ui][248]|f[48]))\Z")]
STREAM_COUNTS = (
    "lines_in",
    "lines_scored",
    "lines_dropped",
    "pixels_invalid",
    "alarms",
    "detections",
)


class Fix(msgspec.Struct, frozen=True):
    """Where the camera was for one line."""

    latitude: Annotated[float, Meta(gt=-90, lt=90)]
    longitude: Annotated[float, Meta(ge=-180, le=360)]
    height_m: Annotated[float, Meta(ge=-1e4, le=1e8)]  # above the ground
    heading_deg: float  # clockwise from true north


class Map(msgspec.Struct, frozen=True):
    """The grid of lines that are already on a map."""

    crs: str
    transform: tuple[float, float, float, float, float, float]
    envi: dict[
        Literal["map info", "projection info", "coordinate system string"],
        Annotated[str, Meta(pattern=r"^\{[^{}]*\}\Z")],
    ] = {}


class Request(msgspec.Struct, tag_field="type", tag=str.lower, kw_only=True, frozen=True):
    v: int = VERSION


class Start(Request, frozen=True):
    stream: StreamId
    samples: Samples
    bands: BandCount
    dtype: DataType
    layout: Layout
    line: LineNumber = 0  # the next to be sent
    wavelength_nm: list[Positive] | None = None
    fwhm_nm: list[float] | None = None
    good: list[bool] | None = None
    scale: Positive = 1.0
    ignore: float | None = None
    saturation: Positive | None = None
    fov_deg: Annotated[float, Meta(gt=-180, lt=180)] | None = None
    map: Map | None = None

    @property
    def line_bytes(self) -> int:
        return self.samples * self.bands * np.dtype(self.dtype).itemsize


class Lines(Request, frozen=True):
    stream: StreamId
    line: LineNumber
    time: list[float]
    shape: tuple[Count, Samples, BandCount]
    dtype: DataType
    layout: Layout
    nav: list[Fix | None] | None = None


class End(Request, frozen=True):
    stream: StreamId
    line: LineNumber  # one past the last


class Model(Request, frozen=True):
    """A command to change the model. The message's data frame is the model file."""


class Rate(Request, frozen=True):
    false_alarm_rate: float


class Reference(Request, frozen=True):
    which: Literal["dark", "white"]
    lines: Count = 100


class Status(Request, frozen=True):
    pass


class _Versioned(msgspec.Struct):
    v: int


_VERSIONS = msgspec.json.Decoder(_Versioned)
_HEADERS = msgspec.json.Decoder(dict)
_REQUESTS = msgspec.json.Decoder(Start | Lines | End | Model | Rate | Reference | Status)


def encode(message: Request | Header) -> bytes:
    return msgspec.json.encode(
        message if isinstance(message, Request) else {"v": VERSION, **message}
    )


def decode_request(frames: Sequence[memoryview]) -> tuple[Request, Array]:
    """Check a request, and return its header and its data.

    The data is a view of the lines, the bytes of a model, or an empty array.
    """
    if frames[0].nbytes > MAX_HEADER_BYTES:
        raise InputError(f"The header is over the limit of {MAX_HEADER_BYTES:,} bytes.")
    request: Request = _decode(frames[0], _REQUESTS)
    expected = 2 if isinstance(request, Lines | Model) else 1
    if len(frames) != expected:
        kind = type(request).__name__.lower()
        amount = "more" if len(frames) > expected else "fewer"
        raise InputError(f"A {kind} message has {expected} frames, and this has {amount}.")
    if isinstance(request, Start):
        _check_start(request)
    if expected == 1:
        return request, np.empty(0)
    if frames[1].nbytes > MAX_DATA_BYTES:
        raise InputError(f"The data frame is over the limit of {MAX_DATA_BYTES:,} bytes.")
    if not isinstance(request, Lines):
        return request, np.frombuffer(frames[1], np.uint8)
    if {len(request.time), len(request.time if request.nav is None else request.nav)} != {
        request.shape[0]
    }:
        raise InputError("`time` and `nav` must have one entry for each line.")
    return request, as_cube(frames[1], request.shape, request.dtype, request.layout)


def decode_header(frame: memoryview | bytes) -> Header:
    """Decode the header of a reply or of a published message.

    Unlike a request's header it has no size limit, since it may list very many detections.
    """
    header: Header = _decode(memoryview(frame), _HEADERS)
    return header


def as_cube(frame: memoryview, shape: Sequence[int], dtype: str, layout: str) -> Array:
    """Return a (lines, samples, bands) view of the frame."""
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if frame.nbytes != expected:
        raise InputError(
            f"The header calls for {expected:,} bytes and the frame has {frame.nbytes:,}."
        )
    axes = INTERLEAVE_AXES[layout]  # both orders are their own inverse
    return np.frombuffer(frame, dtype).reshape([shape[axis] for axis in axes]).transpose(axes)


def as_frame(cube: Array, layout: str) -> Array:
    """Return the cube as a contiguous array in `layout`, copying only if it is not one already."""
    return np.ascontiguousarray(cube.transpose(INTERLEAVE_AXES[layout]))


def _decode(frame: memoryview, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        if (version := _VERSIONS.decode(frame).v) == VERSION:
            return decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"The header is not valid: {error!s:.200}.") from error
    raise InputError(f"The message has protocol version {version}; this end speaks {VERSION}.")


def _check_start(start: Start) -> None:
    if start.line_bytes > MAX_DATA_BYTES:
        raise InputError(f"One line would be over the limit of {MAX_DATA_BYTES:,} bytes.")
    for name in ("wavelength_nm", "fwhm_nm", "good"):
        if (values := getattr(start, name)) is not None and len(values) != start.bands:
            raise InputError(f"`{name}` has {len(values)} values for {start.bands} bands.")


def bands_of(start: Start) -> Bands:
    lists = (start.wavelength_nm, start.fwhm_nm, start.good)
    return Bands(*(None if values is None else np.array(values) for values in lists))
