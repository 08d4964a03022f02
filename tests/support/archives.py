"""What the tests of archives share besides fixtures."""

import csv
import signal
import subprocess
import time
from contextlib import contextmanager
from functools import partial

from support.commands import COMMAND

REFERENCES = ("--dark", "dark.hdr", "--white", "white.hdr")
DETECT = ("detect", "model.hsw", "scenes")
SLOW = (*DETECT, "--mode", "context")
STIM = ("stim", "scenes", "--descriptors")


def contents(folder):
    """Every file under a folder but the receipts, which hold times."""
    files = (path for path in folder.rglob("*") if path.name != ".receipt.npz")
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


def rows(folder):
    with (folder / "detections.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def kept_strips(output):
    return sorted(output.glob("long/.unfinished-*/*.npz"))


@contextmanager
def under_way(campaign, output, *words):
    """The slow command, once it has kept some of the long scene's strips.

    It is paused, so that it cannot finish before the test has acted; `go_on` lets it.
    """
    command = [*COMMAND, *SLOW, *REFERENCES, "-o", output, *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's `&` ignores it
    with subprocess.Popen(command, cwd=campaign, preexec_fn=heeded, **pipes) as process:
        try:
            deadline = time.monotonic() + 120
            while len(kept_strips(output)) < 3:
                assert process.poll() is None, process.stdout.read()
                assert time.monotonic() < deadline
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            yield process
        finally:
            process.kill()


def go_on(process):
    """What it printed by its end."""
    process.send_signal(signal.SIGCONT)
    printed, _ = process.communicate(timeout=120)
    assert "Traceback" not in printed, printed
    return printed
