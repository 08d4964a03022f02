"""Batches, pinned memory and graphs."""

import gc
from collections import Counter

import numpy as np
import pytest

from gpu_helpers import GPU_ENGINES, engine_class, expected, needs_gpu, needs_tool
from hyperswath_bench.workloads import random_student, raw_lines
from hyperswath_core.model import probability_error
from hyperswath_runtime.backends.gpu.backend import _batches
from hyperswath_runtime.backends.gpu.driver import first_gpu


@pytest.mark.parametrize("seed", range(30))
def test_batches_hold_every_pixel_once_and_in_order(seed):
    rng = np.random.default_rng(seed)
    lines, samples, capacity = rng.integers(1, (40, 900, 3000))
    pixels = np.arange(lines * samples).reshape(lines, samples, 1)
    parts = [part for part in np.split(pixels, np.sort(rng.integers(0, lines, 5))) if len(part)]
    batches = [np.concatenate(batch) for batch in _batches(parts, lines, capacity)]
    assert all(0 < batch.size <= capacity for batch in batches)
    np.testing.assert_array_equal(np.concatenate(batches, axis=None), pixels.ravel())


@pytest.mark.parametrize("name", GPU_ENGINES)
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_a_buffer_that_is_filled_again_gives_new_scores(name, order, monkeypatch, tmp_path):
    """From the third time on, a graph is replayed."""
    (raw, calibration), student = raw_lines(5, 601, 9), random_student(9, 2)
    backend = engine_class(name, monkeypatch, tmp_path)(student, calibration, 1)
    shape = raw.transpose(order).shape
    pinned = backend.gpu.pinned(raw.nbytes + 2)[2:].view(raw.dtype).reshape(shape).transpose(order)
    for seed in range(4):
        for buffer in (pinned, raw):
            buffer[...] = raw_lines(5, 601, 9, seed + 10 * (buffer is raw))[0]
            wanted = expected(student, buffer, calibration)
            assert probability_error(backend.score([buffer]), wanted) < 1e-5


@needs_tool("triton")
def test_batches_alike_and_unlike_in_any_order(monkeypatch, tmp_path):
    """An array laid out like the last takes a short cut, which nothing else may take."""
    rng, (_, calibration), student = (
        np.random.default_rng(0),
        raw_lines(1, 701, 4),
        random_student(4),
    )
    backend = engine_class("triton", monkeypatch, tmp_path)(student, calibration, 1)
    kinds = [
        lambda raw: [raw[:4]],
        lambda raw: [raw[:4], raw[4:5]],
        lambda raw: [raw[:1]],
        lambda raw: [raw[:8:2]],
        lambda raw: [raw[:4].view("i2")],
        lambda raw: [raw[:4].copy("C")],
    ]
    for kind in [0, 0, 0, 1, 0, *rng.permutation(len(kinds)).repeat(4)]:
        parts = kinds[kind](raw_lines(8, 701, 4, rng.integers(1000))[0])
        wanted = expected(student, np.concatenate(parts), calibration)
        assert probability_error(backend.score(parts), wanted) < 1e-5


@needs_tool("triton")
def test_a_repeated_batch_is_one_graph_on_each_lane(monkeypatch, tmp_path):
    (raw, calibration), calls = raw_lines(4, 601, 3), Counter()
    backend = engine_class("triton", monkeypatch, tmp_path)(random_student(3), calibration, 1)
    capture = backend.gpu.capture

    def counted(work, stream):
        replay = capture(work, stream)
        return lambda: (calls.update([id(stream)]), replay())

    monkeypatch.setattr(backend.gpu, "capture", counted)
    for _ in range(5):
        backend.score([raw])
    assert list(calls.values()) == [3, 3]


@needs_gpu
@needs_tool("triton")
def test_memory_is_given_back(monkeypatch, tmp_path):
    (raw, calibration), held = raw_lines(4, 601, 3), Counter()
    gpu, kind = first_gpu(), engine_class("triton", monkeypatch, tmp_path)
    create, release = gpu._create, gpu._release
    monkeypatch.setattr(gpu, "_create", lambda *a: (held.update([a[1]]), create(*a))[1])
    monkeypatch.setattr(gpu, "_release", lambda *a: (held.subtract([a[0]]), release(*a)))
    backend = kind(random_student(3), calibration, 1)
    for _ in range(3):
        backend.score([raw])
    assert held["cuMemFree_v2"] > 0
    del backend
    gc.collect()
    assert not +held
