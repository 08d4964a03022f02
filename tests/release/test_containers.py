"""The images' own install, start and health commands, run outside a container."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from support.commands import ROOT

yaml = pytest.importorskip("yaml")

IMAGES = [ROOT / "docker" / f"Dockerfile.{kind}" for kind in ("cpu", "cuda")]
SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
HADOLINT = shutil.which("hadolint", path=Path(sys.executable).parent)


def steps(image, kind):
    text = re.sub(r"\s*\\\n\s*", " ", image.read_text())
    return re.findall(rf"^{kind} (.*)", text, re.MULTILINE)


@pytest.mark.skipif(not HADOLINT, reason="`make gpu-tools` installs hadolint")
def test_the_dockerfiles_pass_hadolint():
    subprocess.run([HADOLINT, "--failure-threshold", "style", *IMAGES], check=True)


def test_nothing_is_root_or_open_to_the_network():
    assert [steps(image, "USER") for image in IMAGES] == [["10001"]] * 2
    modes = {name: service["network_mode"] for name, service in SERVICES.items()}
    assert modes == {"runtime": "none", "service": "host", "camera": "none"}
    for service in SERVICES.values():
        assert not {"ports", "user", "privileged"} & set(service)
        assert not re.search("--host|tcp://", service["command"])


def test_an_image_gets_every_file_that_its_install_reads():
    read = re.findall(r"\$source/([\w./]+)", (ROOT / "docker/install").read_text())
    assert "constraints.txt" in read
    assert {f"!{name}" for name in read} <= set((ROOT / ".dockerignore").read_text().splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("image", IMAGES, ids=["cpu", "cuda"])
def test_install_and_start(image, survey, model_path, flight):
    with ExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory()))  # short enough for a socket's path
        box = Box(image, root, survey)
        box.install()
        wheels = {path.name.split("-")[0] for path in root.glob("opt/hyperswath/lib/*/*/*-info")}
        assert "hyperswath" in wheels
        assert "torch" not in wheels
        kernels = box.kernels()
        assert kernels

        health = json.loads(steps(image, "HEALTHCHECK")[0].partition("CMD")[2])
        entry, default = (json.loads(steps(image, kind)[0]) for kind in ("ENTRYPOINT", "CMD"))
        commands = {name: entry + shlex.split(s["command"]) for name, s in SERVICES.items()}
        assert box.run(health).returncode != 0
        with ExitStack() as alone:
            box.start(alone, entry + default, health)
        box.start(stack, commands["runtime"], health)
        box.start(stack, commands["service"], SERVICES["service"]["healthcheck"]["test"][1:])
        assert f"{len(flight.counts)} lines scored" in box.run(commands["camera"]).stdout
        assert box.kernels() == kernels


class Box:
    """An image's paths under a folder, and its environment."""

    def __init__(self, image, root, data):
        self.image, self.root, self.data = image, root, data
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])
        settings = shlex.split(" ".join(steps(image, "ENV") + steps(image, "ARG")))
        self.environment = os.environ | {
            name: os.path.expandvars(self.moved(value))
            for name, value in (setting.split("=") for setting in settings)
        }
        self.environment.pop("PYTHONPATH", None)

    def moved(self, text):
        text = re.sub(r"\b8000\b", self.port, text)
        return re.sub(r"/(opt|run|var)/", rf"{self.root}/\1/", text)

    def install(self):
        source = self.root / "opt" / "source"
        for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
        (command,) = (step for step in steps(self.image, "RUN") if "docker/install" in step)
        subprocess.run(self.moved(command), shell=True, env=self.environment, check=True)
        (self.root / "run" / "hyperswath").mkdir(parents=True)

    def kernels(self):
        return {path: path.stat().st_mtime for path in self.root.glob("var/**/*.nbc")}

    def run(self, words):
        options = {"cwd": self.data, "env": self.environment, "timeout": 60}
        return subprocess.run(
            list(map(self.moved, words)), capture_output=True, text=True, **options
        )

    def start(self, stack, words, health):
        process = subprocess.Popen(
            list(map(self.moved, words)), cwd=self.data, env=self.environment
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        deadline = time.monotonic() + 120
        while (check := self.run(health)).returncode:
            assert process.poll() is None
            assert time.monotonic() < deadline, check.stderr
            time.sleep(0.2)
