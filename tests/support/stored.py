"""The onboard commands on what a release stored, against the scores that it gave.

`command` is how to start Hyperswath, so the checks serve any install.
"""

import csv
import subprocess
from tempfile import TemporaryDirectory

import numpy as np

from support.commands import ROOT

RELEASES = sorted(path.parent for path in ROOT.glob("tests/stored/*/model.hsw"))
ADAPTIVE = ROOT / "tests/stored/0.3.0"


def call(command, *words, cwd):
    done = subprocess.run(
        [*command, *map(str, words)], cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def references(release):
    return [f"--{name}={release / 'recording' / name}.hdr" for name in ("dark", "white")]


def raw_scene(release):
    return release / "recording/raw.hdr", *references(release), "--saturation=4095"


def assert_same_scores(folder, expected):
    """Processors differ in the order of their sums, and in whether they fuse a multiply-add."""
    found, wanted = (np.fromfile(path, "<f4") for path in (folder / "scores.img", expected))
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-3, equal_nan=True)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def check_pixel_mode(command, release, folder):
    for backend in ("numba", "onnx"):
        words = release / "model.hsw", *raw_scene(release), f"--backend={backend}"
        call(command, "detect", *words, "-o", backend, cwd=folder)
        assert_same_scores(folder / backend, release / "recording/scores.img")


def check_context_mode(command, release, folder):
    words = release / "model.hsw", *raw_scene(release), "--mode=context"
    call(command, "detect", *words, "-o", "context", cwd=folder)
    assert_same_scores(folder / "context", release / "scores/context.img")


def check_stim(command, release, folder):
    for name in ("weights", "paper-weights"):
        weights = f"--weights={release / name}.json"
        call(command, "stim", *raw_scene(release), weights, "-o", name, cwd=folder)
        assert_same_scores(folder / name, release / f"scores/{name}.img")


def check_replay(command, release, folder):
    old, new = release / "recording", folder / "again"
    with TemporaryDirectory() as short:
        lines = f"ipc://{short}/lines"
        words = release / "model.hsw", *references(release), "--lossless", "--once", "-o", new
        with subprocess.Popen([*command, "run", *words, "--input", lines], cwd=folder) as runtime:
            try:
                call(command, "replay", old / "raw.hdr", "--to", lines, "--timeout=200", cwd=folder)
                assert runtime.wait(60) == 0
            finally:
                runtime.kill()
    assert_same_scores(new, old / "scores.img")
    assert (new / "raw.img").read_bytes() == (old / "raw.img").read_bytes()
    replayed = table(new / "lines.csv")
    assert all(row == replayed[int(row["line"])] for row in table(old / "lines.csv"))
    for found, wanted in zip(*(table(at / "detections.csv") for at in (new, old)), strict=True):
        del wanted["peak"]  # compared above, within rounding
        assert found.items() >= wanted.items()


CHECKS = (check_pixel_mode, check_context_mode, check_stim, check_replay)
