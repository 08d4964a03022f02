"""Batches, pinned memory and graphs."""

import gc
from collections import Counter
from unittest.mock import Mock, patch

import numpy as np
import pytest

from hyperswath_bench.speed.workloads import random_student, raw_lines
from hyperswath_core.model.parity import log_odds_error
from hyperswath_runtime.backends.gpu import backend as gpu_backend
from hyperswath_runtime.backends.gpu.batches import split_into_batches
from hyperswath_runtime.backends.gpu.driver import first_gpu
from support.gpu import GPU_ENGINES, TRITON_MARKS, engine_class, expected, needs_gpu

BIP, BIL = (0, 1, 2), (0, 2, 1)


@pytest.mark.parametrize("seed", range(30))
def test_batches_hold_every_pixel_once_and_in_order(seed):
    rng = np.random.default_rng(seed)
    lines, samples, capacity = rng.integers(1, (40, 900, 3000))
    pixels = np.arange(lines * samples).reshape(lines, samples, 1)
    parts = [part for part in np.split(pixels, np.sort(rng.integers(0, lines, 5))) if len(part)]
    split = split_into_batches(parts, capacity)
    batches = [np.concatenate([piece.of(parts) for piece in batch]) for batch in split]
    assert all(0 < batch.size <= capacity for batch in batches)
    np.testing.assert_array_equal(np.concatenate(batches, axis=None), pixels.ravel())


def pinned_like(gpu, raw, order, offset=0):
    memory = gpu.pinned(offset + raw.nbytes)[offset:].view(raw.dtype)
    return memory.reshape(raw.transpose(order).shape).transpose(order)


def assert_right(backend, parts):
    wanted = expected(backend.student, np.concatenate(parts), backend.calibration)
    assert log_odds_error(backend.score(parts), wanted) < 2e-4


@pytest.fixture(params=[pytest.param("triton", marks=TRITON_MARKS)])
def triton(monkeypatch, tmp_path):
    return engine_class("triton", monkeypatch, tmp_path)


@pytest.mark.parametrize("name", GPU_ENGINES)
@pytest.mark.parametrize("order", [BIP, BIL])
def test_a_buffer_that_is_filled_again_gives_new_scores(name, order, monkeypatch, tmp_path):
    """From the third time on, a graph is replayed."""
    (raw, calibration), student = raw_lines(2, 301, 9), random_student(9, 2)
    backend = engine_class(name, monkeypatch, tmp_path)(student, calibration, 1)
    pinned = pinned_like(backend.gpu, raw, order, 2)
    for seed in range(4):
        for buffer in (pinned, raw):
            buffer[...] = raw_lines(2, 301, 9, seed + 10 * (buffer is raw))[0]
            assert_right(backend, [buffer])


def test_batches_alike_and_unlike_in_any_order(triton):
    """An input laid out like an earlier one takes its plan, which nothing else may take."""
    rng = np.random.default_rng(0)
    backend = triton(random_student(4), raw_lines(1, 701, 4)[1], 1)
    kinds = [
        lambda raw: [raw[:4]],
        lambda raw: [raw[:4], raw[4:5]],
        lambda raw: [raw[:1], raw[1:5]],
        lambda raw: [raw[:1], raw[1:5].copy("C")],
        lambda raw: [raw[:1]],
        lambda raw: [raw[:8:2]],
        lambda raw: [raw[:4].view("i2")],
        lambda raw: [raw[:4].copy("C")],
    ]
    for kind in [0, 0, 0, 1, 0, *rng.permutation(len(kinds)).repeat(4)]:
        assert_right(backend, kinds[kind](raw_lines(8, 701, 4, rng.integers(1000))[0]))


def test_values_at_an_odd_address(triton):
    raw, calibration = raw_lines(2, 301, 9)
    backend = triton(random_student(9), calibration, 1)
    (pinned := pinned_like(backend.gpu, raw, BIL, 1))[...] = raw
    assert_right(backend, [pinned])


@pytest.mark.parametrize("name", GPU_ENGINES)
@pytest.mark.parametrize("memory", ["pinned", "ordinary", "frames"])
def test_many_batches_on_several_threads(name, memory, monkeypatch, tmp_path):
    monkeypatch.setattr("hyperswath_runtime.backends.gpu.backend.LEAST_BATCH_BYTES", 4000)
    raw, calibration = raw_lines(11, 301, 9)
    backend = engine_class(name, monkeypatch, tmp_path)(random_student(9, 3), calibration, 4)
    cube = pinned_like(backend.gpu, raw, BIL) if memory == "pinned" else raw
    for seed in range(3):
        cube[...] = raw_lines(11, 301, 9, seed)[0]
        assert_right(backend, np.split(cube, [1, 2, 7]) if memory == "frames" else [cube])


def test_an_interrupted_call_spoils_no_later_one(triton):
    raw, calibration = raw_lines(4, 301, 9)
    backend = triton(random_student(9), calibration, 1)
    assert_right(backend, [raw[:1], raw[1:2]])
    interrupted = patch.object(backend.gpu, "wait", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        backend.score([raw[:1], raw[1:2]])
    assert_right(backend, [raw[2:3], raw[3:]])


@pytest.mark.parametrize("parts", [1, 4])
def test_a_batch_that_comes_again_is_one_graph_on_each_queue(triton, parts, monkeypatch):
    raw, calibration = raw_lines(4, 801, 3)
    backend, replays = triton(random_student(3), calibration, 1), []
    (pinned := pinned_like(backend.gpu, raw, BIL))[...] = raw
    capture = backend.gpu.capture

    def counted(work, stream):
        replays.append(Mock(wraps=capture(work, stream)))
        return replays[-1]

    monkeypatch.setattr(backend.gpu, "capture", counted)
    for _ in range(5):
        assert_right(backend, np.split(pinned, parts))
    assert [replay.call_count for replay in replays] == [3, 3]


@pytest.mark.parametrize("name", GPU_ENGINES)
@pytest.mark.parametrize("order", [BIP, BIL])
@pytest.mark.parametrize("memory", ["pinned", "ordinary", "pinned at first"])
def test_separate_lines_are_planned_once(name, order, memory, monkeypatch, tmp_path):
    """Pinned ones go to the GPU from where they are. Each call's lines are at new addresses."""
    calibration = raw_lines(1, 701, 24)[1]
    backend = engine_class(name, monkeypatch, tmp_path)(random_student(24, 2), calibration, 1)
    split, copy = Mock(wraps=split_into_batches), Mock(wraps=backend.gpu.copy)
    monkeypatch.setattr(gpu_backend, "split_into_batches", split)
    monkeypatch.setattr(backend.gpu, "copy", copy)
    calls = []
    for seed, count in enumerate([4, 3, 4, 3, 4]):
        calls.append(lines := np.split(raw_lines(count, 701, 24, seed)[0], count))
        for at, line in enumerate(lines):
            if memory == "pinned" or (memory == "pinned at first" and not at):
                lines[at] = pinned_like(backend.gpu, line, order)
                lines[at][...] = line
            else:
                lines[at] = line.transpose(order).copy().transpose(order)
        copy.reset_mock()
        assert_right(backend, lines)
    assert split.call_count == 2
    sources = [call.args[1] for call in copy.call_args_list]
    if memory == "ordinary":
        assert len(sources) == 2  # one for each queue
    else:
        assert sources == [line.ctypes.data for line in lines]


def test_plans_take_bounded_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_backend, "MOST_PLANS", 3)
    monkeypatch.setattr(gpu_backend, "MOST_PLANNED_PIECES", 5)
    raw, calibration = raw_lines(8, 31, 4)
    kind = engine_class("tensorrt on the host", monkeypatch, tmp_path)
    backend = kind(random_student(4), calibration, 1)
    for count in range(1, 9):
        assert_right(backend, np.split(raw[:count], count))
    assert [len(kind) - 2 for kind in backend._plans] == [3, 4, 5]


@needs_gpu
def test_memory_is_given_back(triton, monkeypatch):
    (raw, calibration), held, gpu = raw_lines(400, 601, 3), Counter(), first_gpu()
    create, release = gpu._create, gpu._release
    monkeypatch.setattr(gpu, "_create", lambda *a: (held.update([a[1]]), create(*a))[1])
    monkeypatch.setattr(gpu, "_release", lambda *a: (held.subtract([a[0]]), release(*a)))
    backend = triton(random_student(3), calibration, 4)
    for _ in range(3):
        backend.score([raw])
    assert held[gpu._cuda.cuMemFree] > 0
    del backend
    gc.collect()
    assert not +held
