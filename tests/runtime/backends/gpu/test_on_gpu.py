"""Training and the benchmark, which have nothing to show without a GPU."""

import json
import subprocess
import sys

import numpy as np

from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_runtime.detector import Detector
from support.commands import ROOT
from support.gpu import needs_gpu, train_in_memory

pytestmark = needs_gpu


def test_a_model_trained_on_cuda_finds_its_targets():
    flight = simulate_flight(120, 320)
    reflectance = (flight.counts - flight.dark) / (flight.white - flight.dark)
    scores = Detector(train_in_memory(flight, "cuda")).score(reflectance)
    above = [
        (scores[..., k] > scores[line, sample, k]).mean() for line, sample, k in flight.targets
    ]
    assert np.median(above) < 0.001


def test_the_benchmark_runs_from_a_checkout(tmp_path):
    script = ROOT / "bench" / "gpu.py"
    subprocess.run([sys.executable, script, "--runs", "3"], cwd=tmp_path, check=True)
    tables = json.loads((tmp_path / "gpu.json").read_text())["tables"]
    _, headline, pixel, context, _, others, table_6 = (table["rows"] for table in tables)
    assert headline[0]["input"] == "line by line, ordinary memory"
    assert all(row["200,000 pixels"] > 0.5 * row["the bus alone"] for row in others)
    timed = {(row["batch"], row["path"]) for row in pixel if row["on the GPU, median"]}
    assert {(1, "torch eager"), (10_000, "torch, CUDA graph")} <= timed
    assert {row["batch"] for row in context} == {1, 10_000}
    assert "CPU" not in table_6[1]["source"]
