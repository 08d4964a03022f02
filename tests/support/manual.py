"""Reading the manual's code blocks, and typing their commands as a reader would."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from support.commands import ROOT
from support.stream import until

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = Path(sys.executable).parent
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
DATA = ("csv", "json", "text")  # every other block is Python or commands
# Commands that go on until they are stopped, and what each prints once it is ready.
LASTING = {
    "hyperswath run": "Listening on",
    "hyperswath serve": "Serving on",
    "curl -N": "data:",
    "dask scheduler": "Scheduler at",
    "dask worker": "Registered to",
}


def blocks(page):
    """(language, text) of each block that a reader would run."""
    return [block for block in FENCE.findall(page.read_text("utf-8")) if block[0] not in DATA]


def commands(text):
    lines = re.sub(r"\\\n\s*", "", text).splitlines()
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip(" &") for line in lines)))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Terminal(ExitStack):
    """Runs commands in a folder. Whatever address they name becomes one of its own, on loopback."""

    def __init__(self, folder, programs=PROGRAMS):
        super().__init__()
        self.folder, self.ports, self.running = folder, defaultdict(free_port), {}
        (folder / ".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
        path = os.pathsep.join([str(programs), os.environ["PATH"]])
        self.environment = os.environ | {"PATH": path, "CURL_HOME": str(folder)}

    def local(self, text):
        text = text.replace("ipc:///tmp/", "ipc://").replace("0.0.0.0", "127.0.0.1")
        address = r"(tcp|http)://[\w.-]+:(\d+)"
        return re.sub(address, lambda at: f"{at[1]}://127.0.0.1:{self.ports[int(at[2])]}", text)

    def type(self, command):
        command = self.local(command)
        if command.startswith("hyperswath serve"):
            command += f" --port {self.ports[8000]}"
        elif command.startswith("dask "):
            command += " --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
            command += f" --port {self.ports[8786]}" * command.startswith("dask scheduler")
        if kind := next(filter(command.startswith, LASTING), None):
            self._start(kind, command)
        elif setting := re.fullmatch(r"(?:export )?(\w+)=(\$\(.*\)|\S+)", command):
            self.environment[setting[1]] = self._run(f"printf %s {setting[2]}")
        else:
            self._run(command)

    def python(self, program):
        self._run(shlex.join([sys.executable, "-c", self.local(program)]))

    def _run(self, command):
        options = {"cwd": self.folder, "env": self.environment, "timeout": 300}
        done = subprocess.run(["bash", "-c", command], capture_output=True, **options)
        printed = (done.stdout + done.stderr).decode(errors="replace")
        assert not done.returncode, f"{command}\n{printed}"
        assert "Traceback" not in printed, f"{command}\n{printed}"
        return printed

    def _start(self, kind, command):
        """A second of one kind is an alternative to the first, and takes its place."""
        if kind in self.running:
            stop(self.running[kind])
        log = self.folder / f"{kind}.log"
        with log.open("w") as file:
            process = self.running[kind] = subprocess.Popen(
                ["bash", "-c", f"exec {command}"],
                **{"cwd": self.folder, "env": self.environment, "stdout": file, "stderr": file},
                start_new_session=True,
            )
        self.callback(stop, process)
        until(lambda: LASTING[kind] in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, f"{command}\n{log.read_text()}"


def stop(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
