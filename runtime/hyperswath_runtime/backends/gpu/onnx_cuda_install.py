"""Replaces onnxruntime with onnxruntime-gpu in this environment, or else leaves it as it was.

The two packages write the same files, so neither an extra nor one pip command can swap them.
"""

import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

REQUIREMENT = "onnxruntime-gpu[cuda,cudnn]>=1.24"
FOLDERS = ("onnxruntime", "onnxruntime-*.dist-info", "onnxruntime_gpu-*.dist-info")
HAS_CUDA = """
import os, sys
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime
if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
    sys.exit("The new ONNX Runtime has no CUDA provider.")
"""
NOT_INSTALLED = (
    f"{REQUIREMENT} could not be installed, so ONNX Runtime is as it was. It needs Python 3.11 or "
    "later on x86-64. On a Jetson, use the tensorrt back end."
)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these put the old package back too
        signal.signal(number, signal.default_int_handler)
    try:
        with TemporaryDirectory() as wheels:
            _python("-m", "pip", "download", "--dest", wheels, REQUIREMENT)
            with _set_aside(Path(sysconfig.get_path("platlib"))):
                _python("-m", "pip", "install", "--no-index", "--find-links", wheels, REQUIREMENT)
                _python("-c", HAS_CUDA)
    except subprocess.CalledProcessError:
        sys.exit(NOT_INSTALLED)


@contextmanager
def _set_aside(site: Path) -> Iterator[None]:
    """Take ONNX Runtime out of the folder of packages, and put it back if the block fails."""
    with TemporaryDirectory(dir=site) as kept:  # on the same disk, where a move cannot half fail
        old = _installed_folders(site)
        try:
            for folder in old:
                folder.rename(Path(kept, folder.name))
            yield
        except BaseException:
            for folder in _installed_folders(site):
                if folder not in old or Path(kept, folder.name).exists():
                    shutil.rmtree(folder)
            for folder in _installed_folders(Path(kept)):
                folder.rename(site / folder.name)
            raise


def _installed_folders(site: Path) -> list[Path]:
    return [folder for pattern in FOLDERS for folder in site.glob(pattern)]


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True)


if __name__ == "__main__":
    main()
