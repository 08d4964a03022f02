"""Every kernel, blocked for NEON, gives the stored scores here and compiles for aarch64.

The blocking is fixed at import, so this file runs itself in a new process.
"""

import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from llvmlite import binding
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

TRIPLE = "aarch64-unknown-linux-gnu"


@pytest.mark.slow
def test_the_kernels_compile_for_aarch64(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=os.environ | settings, check=True)
    code = {path.stem: path.read_text() for path in tmp_path.glob("*.s")}
    assert len(code) > 10
    assert re.search(r"fmla\s+v\d+\.4s", code["score_lines"])
    assert any(re.search(r"fmla\s+v\d+\.2d", text) for text in code.values())
    assert not any(re.search(r"bl\s+fmaf?\b", text) for text in code.values())


def use_every_kernel():
    from hyperswath import Detector, Flight, stim_descriptors
    from hyperswath.cli import app
    from hyperswath_bench.speed.core_limits import multiply_add
    from support.stored import ADAPTIVE, RELEASES, assert_same_scores, raw_scene

    release = RELEASES[-1]
    for words, expected in (
        (["detect", release / "model.hsw", "--backend=numba"], "recording/scores.img"),
        (["stim", f"--weights={release}/weights.json"], "scores/weights.img"),
        (["stim", f"--weights={release}/paper-weights.json"], "scores/paper-weights.img"),
    ):
        app(list(map(str, [*words, *raw_scene(release), "-o", "out"])), standalone_mode=False)
        assert_same_scores(Path("out"), release / expected)
    detector = Detector.load(release / "model.hsw", backend="numba")
    vectors = detector.model.vectors["pixel"]
    vectors.verify(np.array([detector.score(one) for one in vectors.inputs]), "A spectrum")
    adaptive = Detector.load(ADAPTIVE / "adaptive.hsw", backend="numba")
    scores, thresholds = Flight(adaptive, np.load(ADAPTIVE / "scene.npy")).score("context")
    assert (scores > thresholds).any()
    stim_descriptors(np.random.default_rng(0).random((16, 16, 80), np.float32))
    multiply_add(1)


def kernels():
    """The compiled functions that Python calls; the rest are inlined into them."""
    for name in ("adaptation", "backends.cpu", "context", "detections", "matrices", "stim"):
        package = import_module(f"hyperswath_runtime.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for value in vars(import_module(module.name)).values():
                if isinstance(value, Dispatcher) and "forceinline" not in value.targetoptions:
                    yield value


def assembly(kernel):
    assert kernel.signatures, f"use_every_kernel does not use {kernel.__name__}"
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(features="+neon")
    for signature in kernel.signatures:
        module = binding.parse_assembly(kernel.inspect_llvm(signature))
        module.triple, module.data_layout = TRIPLE, str(machine.target_data)
        for function in module.functions:  # Numba's own runtime is already lowered for this host
            if function.name.startswith("NRT_") and not function.is_declaration:
                function.linkage = "available_externally"
        assert machine.emit_object(module)[18] == 183  # the ELF header's EM_AARCH64
        yield machine.emit_assembly(module)


if __name__ == "__main__":
    codegen = type(cpu_target.target_context.codegen())
    with mock.patch.object(codegen, "magic_tuple", return_value=(TRIPLE, "generic", "")):
        assert import_module("hyperswath_runtime.simd.machine").INSTRUCTIONS == "NEON"
    use_every_kernel()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    for kernel in set(kernels()):
        Path(f"{kernel.__name__}.s").write_text("".join(assembly(kernel)))
