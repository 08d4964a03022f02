"""What the Numba kernel promises beyond its scores."""

import os
import platform
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding
from numba import njit
from scipy.special import ndtr

import hyperswath_runtime
from hyperswath_bench.speed.workloads import random_student, raw_lines
from hyperswath_runtime.backends.cpu.backend import NumbaBackend
from hyperswath_runtime.backends.cpu.formulas import gelu

SCORE = """
import sys
import numpy as np
from hyperswath import Detector
from hyperswath_runtime.backends.cpu.lines_kernel import score_lines
from hyperswath_runtime.simd.machine import INSTRUCTIONS

detector = Detector.load(sys.argv[1], backend="numba")  # proves BIP lines on the test vectors
vectors = detector.model.vectors["pixel"]
vectors.verify(detector.score(np.asfortranarray(vectors.inputs)), "BIL")
print(INSTRUCTIONS, "cached" if score_lines.stats.cache_hits else "compiled")
"""


def score_in_a_new_process(model_path, **environment):
    words = [sys.executable, "-c", SCORE, model_path]
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_gelu_is_exact_to_fp32():
    x = np.linspace(-12, 12, 200_001, dtype="f4")
    found = njit(lambda values: [gelu(value) for value in values])(x)
    np.testing.assert_allclose(found, x * ndtr(x.astype(float)), rtol=1e-7, atol=2.5e-7)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="narrows an x86 processor")
@pytest.mark.parametrize(
    ("name", "without"),
    [("AVX2", ("avx512", "avx10")), ("generic", ("avx", "fma", "f16c", "va", "vp", "sha5", "sm"))],
)
@pytest.mark.slow
def test_narrower_vectors_give_the_same_scores(model_path, tmp_path, name, without):
    host = binding.get_host_cpu_features()
    if not host["avx2"]:
        pytest.skip("this processor has no AVX2")
    features = ",".join(
        f"{'+' if on and not key.startswith(without) else '-'}{key}" for key, on in host.items()
    )
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    assert score_in_a_new_process(model_path, NUMBA_CACHE_DIR=str(tmp_path), **settings)[0] == name


@pytest.mark.slow
def test_it_starts_from_a_cache_that_notices_a_changed_helper(model_path, tmp_path):
    package = tmp_path / "hyperswath_runtime"
    source = Path(hyperswath_runtime.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    path = os.pathsep.join([str(tmp_path), *sys.path])
    starts = [score_in_a_new_process(model_path, PYTHONPATH=path)[1] for _ in range(2)]
    with (package / "backends/cpu/formulas.py").open("a") as helper:
        helper.write("# changed\n")
    starts.append(score_in_a_new_process(model_path, PYTHONPATH=path)[1])
    assert starts == ["compiled", "cached", "compiled"]


def test_it_releases_the_gil():
    raw, calibration = raw_lines(1, 1000, 64)
    backend = NumbaBackend(random_student(64), calibration, 1)
    backend.score([raw])
    worker = threading.Thread(
        target=backend.score, args=([np.broadcast_to(raw, (2000, 1000, 64))],)
    )
    interval, turns = sys.getswitchinterval(), 0
    sys.setswitchinterval(10)  # so this thread runs only if the other lets go
    try:
        worker.start()
        while worker.is_alive():
            turns += 1
            worker.join(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 20
