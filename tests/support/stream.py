"""A real `hyperswath run` process for the tests to talk to."""

import json
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from support.commands import COMMAND


@dataclass
class Running:
    process: subprocess.Popen
    input: str
    output: str
    log: Path

    def wait(self, code=0):
        """Wait for its exit, and give what it printed."""
        ended, printed = self.process.wait(60), self.log.read_text()
        assert "Traceback" not in printed, printed
        assert ended == code, printed
        return printed

    def stop(self, code=0):
        self.process.terminate()
        return self.wait(code)


@contextmanager
def running(model, *options, source=None, output=None):
    with TemporaryDirectory() as folder:  # an IPC path has to be short
        source, output = source or f"ipc://{folder}/in", output or f"ipc://{folder}/out"
        words = [*COMMAND, "run", model, "--input", source, "--output", output, *options]
        log = Path(folder, "log")
        with (
            log.open("w") as file,
            subprocess.Popen(list(map(str, words)), stdout=file, stderr=file) as process,
        ):
            try:
                until(lambda: "Listening" in log.read_text() or process.poll() is not None)
                yield Running(process, source, output, log)
            finally:
                process.kill()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def collect(subscriber, last="end"):
    """Every message up to the first of that type."""
    messages, deadline = [], time.monotonic() + 30
    while not messages or messages[-1].header["type"] != last:
        messages.append(subscriber.receive(30))
        assert messages[-1], "timed out"
        assert time.monotonic() < deadline, "timed out"
    return messages


def headers(messages, kind):
    return [message.header for message in messages if message.header["type"] == kind]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())
