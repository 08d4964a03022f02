"""Runs `hyperswath bench gpu` from a checkout that is not installed: python bench/gpu.py"""

import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    sys.path[:0] = [str(ROOT), *(str(package.parent) for package in ROOT.glob("*/hyperswath_*"))]
    sys.argv[1:1] = ["bench", "gpu"]
    runpy.run_module("hyperswath", run_name="__main__")
