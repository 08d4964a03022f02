"""Our driver calls, through NVIDIA's real bindings, into a stand-in for a CUDA 12.6 driver.

The bindings load their driver once, so this file runs itself in a new process.
"""

import ctypes
import gc
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hyperswath_core.errors import BackendError
from hyperswath_runtime.backends.gpu.driver import DRIVER_LIBRARY, Gpu
from support.gpu import CHECKOUT, needs_no_gpu


@needs_no_gpu
@pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in needs a C compiler")
def test_every_call_reaches_the_driver_with_its_arguments(tmp_path):
    source, library = Path(__file__).with_name("driver_stand_in.c"), tmp_path / DRIVER_LIBRARY
    flags = "-shared", "-fPIC", f"-Wl,-soname,{DRIVER_LIBRARY}"
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    environment = CHECKOUT | {"LD_LIBRARY_PATH": str(tmp_path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def use_every_call(gpu):
    """The stand-in's one kernel multiplies an array by a number."""
    values, stream = np.arange(6, dtype="f4"), gpu.stream()
    there, result = gpu.upload(values), gpu.pinned(values.nbytes).view("f4")
    assert gpu.is_pinned(result.ctypes.data)
    assert not gpu.is_pinned(values.ctypes.data)
    launch = gpu.load(b"a cubin", "scale", 3, 100)
    arguments = [there, ctypes.c_uint64(result.ctypes.data), ctypes.c_float(2)]
    launch(2, arguments, stream)
    gpu.wait(stream)
    np.testing.assert_array_equal(result, 2 * values)

    replay = gpu.capture(lambda: launch(2, arguments, stream), stream)
    values += 10
    gpu.copy(there, values.ctypes.data, values.nbytes, stream)
    assert result[0] == 0
    replay()
    np.testing.assert_array_equal(result, 2 * values)
    gpu.copy(there, values.ctypes.data, 8, stream, 16)
    replay()
    np.testing.assert_array_equal(result, 2 * values[[0, 1, 2, 3, 0, 1]])
    with pytest.raises(BackendError, match="cuModuleGetFunction: refused by the stand-in"):
        gpu.load(b"a cubin", "another", 3, 100)
    assert held.value > 0


if __name__ == "__main__":
    gpu = Gpu()
    assert (gpu.name, gpu.capability) == ("Stand-in GPU", 87)
    held = ctypes.c_int.in_dll(ctypes.CDLL(DRIVER_LIBRARY), "held")
    use_every_call(gpu)
    gc.collect()
    assert held.value == 0
