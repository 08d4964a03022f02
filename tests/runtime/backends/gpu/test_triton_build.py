"""The kernel as it is compiled for real cards, which needs none of them."""

import re
import subprocess
import sys

import pytest

from support.gpu import CHECKOUT, needs_tool

COMPILE = """
import pathlib, sys, numpy, triton
from hyperswath_bench.speed.workloads import random_student, raw_lines
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.gpu.gpu_queue import BatchLayout
from hyperswath_runtime.backends.gpu.triton_backend import compile_kernel, kernel_constants

inputs = (
    (64, 1, "u2", True, True), (64, 1, "u2", False, True), (64, 1, "f4", False, False),
    (224, 4, "u2", True, True), (425, 2, ">i2", False, True), (37, 3, ">f4", True, False),
)
cases = [((128, 64), *each) for each in inputs] + [((16, 16), *each) for each in inputs]
cases += [((16, 8), 360, 7, "u2", True, True), ((8, 8), 64, 5, "u2", False, True)]
for number, (units, bands, classes, dtype, bil, references) in enumerate(cases):
    form = BatchLayout(numpy.dtype(dtype), bil, 10_000, 4095, 0)
    calibration = raw_lines(1, 8, bands)[1] if references else Calibration()
    constants = kernel_constants(random_student(bands, classes, units), calibration, form)
    kernel = compile_kernel(form, constants, int(sys.argv[1]))
    stem = pathlib.Path(sys.argv[2], f"{number}-{bands}-{dtype}-{bil}")
    stem.with_suffix(".ptx").write_text(kernel.asm["ptx"])
    stem.with_suffix(".cubin").write_bytes(kernel.asm["cubin"])
print(triton.knobs.nvidia.cuobjdump.path)
"""


@needs_tool("triton")
@pytest.mark.parametrize("capability", [87, 89, 90])
@pytest.mark.slow
def test_no_tf32_and_no_spill(capability, tmp_path):
    # This process may have Triton in its interpreter, which cannot compile.
    environment = CHECKOUT | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, "-c", COMPILE, str(capability), tmp_path]
    cuobjdump = subprocess.check_output(command, env=environment, text=True).strip()
    cubins = list(tmp_path.glob("*.cubin"))
    assert len(cubins) == 14
    for cubin in cubins:
        ptx = cubin.with_suffix(".ptx").read_text()
        assert f".target sm_{capability}" in ptx
        assert "fma.rn.f32" in ptx
        # We launch it ourselves, with 14 arguments and two for Triton's own scratch areas.
        assert len(set(re.findall(r"score_tile_param_\d+", ptx))) == 16
        assert not re.search(r"\.tf32|mma\.|\.b?f16", ptx), cubin.name
        usage = subprocess.check_output([cuobjdump, "-res-usage", cubin], text=True)
        assert re.search(r"STACK:0 SHARED:\d+ LOCAL:0 ", usage), (cubin.name, usage)
