"""`make onnx-cuda` with the real pip, in an environment that sees only wheels made here."""

import os
import shutil
import subprocess
import venv
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import pytest

from support.commands import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("make") and find_spec("pip")), reason="needs make and pip"
)

CPU = "get_available_providers = lambda: ['CPUExecutionProvider']"
CUDA = "get_available_providers = lambda: ['CUDAExecutionProvider']"


def package_files(name, version, code, metadata=""):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name.removesuffix('_gpu')}/__init__.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return files | {f"{info}/RECORD": "".join(f"{x},,\n" for x in [*files, f"{info}/RECORD"])}


@pytest.fixture
def site(tmp_path):
    """The packages of an environment that has Hyperswath and the CPU's ONNX Runtime."""
    venv.create(tmp_path / "environment", symlinks=True)
    (folder,) = tmp_path.glob("environment/lib/*/site-packages")
    (folder / "pip").symlink_to(Path(find_spec("pip").origin).parent)
    files = package_files("hyperswath", "1", "") | package_files("onnxruntime", "1.23.2", CPU)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def make_onnx_cuda(folder, version=None, code=CUDA, metadata=""):
    """Run the target where this is the one onnxruntime-gpu to be had."""
    if version:
        with ZipFile(folder / f"onnxruntime_gpu-{version}-py3-none-any.whl", "w") as wheel:
            for entry in package_files("onnxruntime_gpu", version, code, metadata).items():
                wheel.writestr(*entry)
    environment = os.environ | {
        "VIRTUAL_ENV": str(folder / "environment"),
        "PYTHONPATH": str(ROOT / "runtime"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(folder),
    }
    options = {"cwd": ROOT, "env": environment, "capture_output": True, "text": True}
    return subprocess.run(["make", "onnx-cuda"], **options)


def contents(site):
    files = (path for path in site.glob("*/*") if path.is_file() and path.parent.name != "pip")
    return {path: path.read_text() for path in files}, sorted(site.iterdir())


@pytest.mark.parametrize(
    "wheel",
    [(), ("1.23.2",), ("1.30", CUDA, "Requires-Dist: absent\n"), ("1.30", "raise OSError")],
    ids=["Arm has none", "Python 3.10's is old", "it lacks a library", "it does not load"],
)
def test_a_failure_changes_nothing(wheel, site, tmp_path):
    before, done = contents(site), make_onnx_cuda(tmp_path, *wheel)
    assert done.returncode
    assert "ONNX Runtime is as it was" in done.stderr
    assert contents(site) == before


def test_only_the_gpu_package_is_left(site, tmp_path):
    for _ in range(2):
        done = make_onnx_cuda(tmp_path, "1.30")
        assert not done.returncode, done.stderr
        assert [x.name for x in site.glob("onnx*-info")] == ["onnxruntime_gpu-1.30.dist-info"]
        assert (site / "onnxruntime/__init__.py").read_text() == CUDA
