import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.errors import InputError
from hyperswath_runtime.stream.protocol import wire

GOOD = {"v": 1, "type": "lines", "stream": "s", "line": 0, "time": [1.5, 2.5]}
GOOD |= {"shape": [2, 3, 4], "dtype": "<u2", "layout": "bil"}
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)


def decode(*frames):
    return wire.decode_request([memoryview(frame) for frame in frames])


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 9)),
    dtype=st.sampled_from(["|u1", "<u2", ">i2", "<f4", ">f8", "<i4"]),
    layout=st.sampled_from(["bil", "bip"]),
    line=st.integers(0, 2**53 - 1),
)
def test_lines_come_back_as_they_were_sent_and_are_not_copied(shape, dtype, layout, line):
    cube = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    nav = [wire.Fix(48.1, 11.5, 120.0, 90.0), *[None] * (shape[0] - 1)]
    header = wire.Lines("s", line, [0.5] * shape[0], shape, dtype, layout, nav)
    frame = wire.as_frame(cube, layout).tobytes()
    request, data = decode(wire.encode(header), frame)
    assert request == header
    np.testing.assert_array_equal(data, cube, strict=True)
    assert np.shares_memory(data, np.frombuffer(frame, "u1"))


def test_bil_has_each_bands_samples_together():
    _, cube = decode(json.dumps(GOOD).encode(), np.arange(24, dtype="<u2").tobytes())
    assert cube[1, 2].tolist() == [14, 17, 20, 23]


@given(st.sampled_from([*GOOD, "nav"]), ANYTHING)
def test_a_changed_field_is_refused_or_still_describes_the_frame(field, value):
    try:
        request, cube = decode(json.dumps(GOOD | {field: value}).encode(), bytes(48))
    except InputError:
        return
    assert (cube.nbytes, len(request.time)) == (48, len(cube))


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=3))
def test_noise_is_refused(frames):
    with pytest.raises(InputError):
        decode(*frames)


@pytest.mark.parametrize(
    ("change", "size", "cause"),
    [
        ({"v": 2}, 48, "version 2"),
        ({}, 47, "48 bytes and the frame has 47"),
        ({"shape": [2, 65536, 4096]}, 48, "frame has 48"),
        ({"shape": [2, -3, -4]}, 48, "shape"),
        ({"dtype": "O"}, 48, "dtype"),
        ({"stream": "../up"}, 48, "stream"),
        ({"time": [1]}, 48, "one entry for each line"),
        ({"nav": []}, 48, "one entry for each line"),
        ({}, wire.MAX_DATA_BYTES + 1, "limit"),
        ({"note": "x" * wire.MAX_HEADER_BYTES}, 48, "limit"),
    ],
)
def test_the_refusal_names_the_cause(change, size, cause):
    with pytest.raises(InputError, match=cause):
        decode(json.dumps(GOOD | change).encode(), bytes(size))
