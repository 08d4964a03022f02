"""Reading request bodies. Size limits are checked before any memory is allocated for a body."""

import asyncio
import io
import math
import time
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from fastapi import Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_service.buffer.tile import check_size
from hyperswath_service.refusal import Refusal

Schema = TypeVar("Schema", bound=BaseModel)
JSON, NPY, PNG = "application/json", "application/x-npy", "image/png"
MAX_JSON_BYTES = 4096
NPY_HEADER_BYTES = 4096  # NumPy writes 128 for an array of numbers
# After the grace period, a body must arrive at this average rate. A slower sender would hold a
# place in a work queue that other requests need.
GRACE_S, LEAST_BYTES_PER_S = 10.0, 100_000


@dataclass(frozen=True)
class NpyHeader:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class RequestBody:
    """A reader for one request's body, which must have one of the given content types."""

    def __init__(self, request: Request, *types: str) -> None:
        self.type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if self.type not in types:
            raise Refusal("wrong_type", f"Give the body the Content-Type {' or '.join(types)}.")
        length = request.headers.get("content-length")
        self._length, self._chunks = int(length) if length else None, request.stream()
        self._leftover = b""  # bytes that were read with the .npy header and lie past its end
        self._deadline = time.monotonic() + GRACE_S

    async def whole(self, limit: int) -> bytes:
        """Read the whole body, and refuse it if it is over `limit` bytes."""
        if (self._length or 0) > limit or len(data := await self._read_at_least(limit + 1)) > limit:
            raise Refusal("too_large", f"The body is over the limit of {limit:,} bytes.")
        return data

    async def json(self, schema: type[Schema]) -> Schema:
        return schema.model_validate_json(await self.whole(MAX_JSON_BYTES), strict=True)

    async def npy_header(self) -> NpyHeader:
        """Read and check the header of a .npy body. `npy_data` then reads the array."""
        file = io.BytesIO(data := await self._read_at_least(NPY_HEADER_BYTES))
        formats = np.lib.format
        try:
            old = formats.read_magic(file) == (1, 0)
            read = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
            shape, fortran_order, dtype = read(file, NPY_HEADER_BYTES)
        except Exception as error:  # NumPy parses the header as Python, so any error is possible
            raise InputError(f"The body is not a .npy file: {error!s:.200}.") from error
        header = NpyHeader(tuple(map(int, shape)), fortran_order, dtype)
        if dtype.kind not in "iuf" or len(shape) != 3 or min(shape) < 1:
            raise InputError(
                f"A tile is (lines, samples, bands) of real numbers, not {shape} of {dtype!s:.80}."
            )
        check_size(shape[0], shape[1], shape[2] * dtype.itemsize)
        if self._length is not None and self._length - file.tell() != header.nbytes:
            raise _wrong_length(header, f"{self._length - file.tell():,}")
        self._leftover = data[file.tell() :]
        return header

    async def npy_data(self, header: NpyHeader) -> Array:
        data, filled = np.empty(header.nbytes, np.uint8), 0
        chunk = self._leftover or await self._next_chunk()
        while chunk:
            if filled + len(chunk) > len(data):
                raise _wrong_length(header, "more")
            data.data[filled : filled + len(chunk)] = chunk
            filled, chunk = filled + len(chunk), await self._next_chunk()
        if filled < len(data):
            raise _wrong_length(header, f"{filled:,}")
        if header.fortran_order:
            return data.view(header.dtype).reshape(header.shape[::-1]).T
        return data.view(header.dtype).reshape(header.shape)

    async def _read_at_least(self, size: int) -> bytes:
        """Read at least `size` bytes, or fewer if the body ends first."""
        data = bytearray()
        while len(data) < size and (chunk := await self._next_chunk()):
            data += chunk
        return bytes(data)

    async def _next_chunk(self) -> bytes:
        left_s = max(0.1, self._deadline - time.monotonic())
        try:
            chunk = await asyncio.wait_for(anext(self._chunks, b""), min(left_s, GRACE_S))
        except (asyncio.TimeoutError, ClientDisconnect):
            raise Refusal("too_slow", "The body stopped coming, or came too slowly.") from None
        self._deadline += len(chunk) / LEAST_BYTES_PER_S
        return chunk


def _wrong_length(header: NpyHeader, got: str) -> InputError:
    return InputError(f"The .npy header calls for {header.nbytes:,} bytes, and {got} follow it.")
