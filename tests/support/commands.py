"""Running the command line, and finding the checkout and the real scenes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "hyperswath"]

needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the real scenes in ../shared/data are not here"
)


def hyperswath(*arguments, fails=False, **options):
    """Run the command line, and give what it printed."""
    words = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    printed = done.stdout + done.stderr
    assert "Traceback" not in printed, printed
    assert bool(done.returncode) == fails, printed
    return printed


def read_scores(folder, shape):
    return np.fromfile(folder / "scores.img", "<f4").reshape(*shape[:2], -1)
