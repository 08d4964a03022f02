"""The commands and Python that the manual shows, taken from its pages and run in their order."""

import re
import shlex
import shutil
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

from hyperswath import Sender
from hyperswath.cli import app
from hyperswath_core.scenes.simulator import SimulatedFlight, tarp_spectra
from support.commands import ROOT, SHARED
from support.manual import FENCE, PAGES, Terminal, blocks, commands
from support.stream import until

# Everything else is run. A pattern is matched to a command, or to a whole Python block.
NOT_RUN = {
    r"make |\. \.venv/bin/activate|python -m pytest": "CI itself runs these",
    r"pip ": "test_installs.py installs in each way",
    r"docker ": "needs Docker; test_containers.py runs what the images do",
    r"hyperswath bench |python bench/gpu.py": "a long benchmark",
    r"hyperswath export .*--tensorrt": "needs TensorRT; test_tensorrt.py runs it",
    r"hyperswath demo --live": "test_live_demo.py runs it",
    r"(?s).*Subscriber\(.*Sender\(": "test_camera_page.py runs this block",
    r"(?s).*detector\.context\(": "test_end_to_end.py runs this block",
}
if not (SHARED / "data").is_dir():
    NOT_RUN[r"(?is).*muufl"] = "needs the real scenes"
HEADER_FIELDS = ("hyperswath recording", "hyperswath saturation")  # they look like commands
GIVEN = "import numpy as np; cube = np.load('reflectance.npy')\n"

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def is_run(text):
    return not any(re.match(pattern, text) for pattern in NOT_RUN)


@pytest.fixture
def folder(page, flight, reflectance, model_path):
    """The files that the page names. Scenes are reflectance, so references change nothing."""
    text = " ".join(text for _, text in blocks(page))
    with TemporaryDirectory() as name:  # short enough for a socket's path
        folder, one = Path(name), np.ones_like(flight.dark)
        scene = SimulatedFlight(reflectance, 0 * one, one, flight.wavelength_nm, flight.targets)
        for header in set(re.findall(r'[ "]([\w*/-]+\.hdr)', text)) - {"dark.hdr", "white.hdr"}:
            for path in {folder / header.replace("*", number) for number in "12"}:
                path.parent.mkdir(parents=True, exist_ok=True)
                scene.write(path)
        for model in {"model.hsw", *re.findall(r" ([\w-]+\.hsw)", text)}:
            shutil.copy(model_path, folder / model)
        mask = np.zeros(reflectance.shape[:2], np.uint8)
        mask[tuple(flight.targets[:, :2].T)] = 1
        for picture in re.findall(r"[\w-]*mask\.png", text):
            Image.fromarray(mask).save(folder / picture)
        points = {"delimiter": ",", "header": "line,sample", "comments": ""}
        np.savetxt(folder / "targets.csv", flight.targets[:, :2], "%d", **points)
        np.savetxt(folder / "roofs.csv", [[60, 25]], "%d", **points)
        jacket = np.column_stack([flight.wavelength_nm, tarp_spectra(flight.wavelength_nm)[1]])
        np.savetxt(folder / "jacket.csv", jacket, **points | {"header": "wavelength,jacket"})
        np.save(folder / "reflectance.npy", reflectance)
        for path in SHARED.glob("data/scenes/MUUFL*"):
            (folder / path.name).symlink_to(path)
        yield folder


@contextmanager
def in_flight(terminal, reflectance, with_service):
    """A runtime with a camera, which shows the ground, or whatever `view` is set to."""
    terminal.type("hyperswath run model.hsw --input ipc://lines --output ipc://results --lossless")
    view, landed = [reflectance], threading.Event()

    def fly():
        with Sender(f"ipc://{terminal.folder}/lines", *reflectance.shape[1:], "<f4") as camera:
            while not landed.wait(0.1):
                camera.send(view[0])

    def read(route):
        address = terminal.local(f"http://127.0.0.1:8000/v1/{route}")
        return httpx.get(address, trust_env=False, timeout=60).json()

    if with_service:
        terminal.type("hyperswath serve model.hsw --stream ipc://results")
        until(lambda: read("status")["state"] == "waiting")
    (camera := threading.Thread(target=fly)).start()
    try:
        until(lambda: not with_service or read("buffer").get("lines", 0) > 200)
        yield view
    finally:
        landed.set()
        camera.join()


def type_block(terminal, text, reflectance):
    """A block that speaks to a runtime or a service, and starts none, is given them."""
    view, asks_service = [None], "curl " in text and "hyperswath serve" not in text
    if asks_service or ("hyperswath control" in text and "hyperswath run" not in text):
        view = terminal.enter_context(in_flight(terminal, reflectance, asks_service))
    for command in filter(is_run, commands(text)):
        for reference, level in (("dark", 0.001), ("white", 1)):
            if reference in command:
                view[0] = np.full_like(reflectance, level)
        terminal.type(command)


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["curl", "openssl"])), reason="needs curl, openssl")
def test_the_blocks_run(page, folder, reflectance):
    for language, text in blocks(page):
        with Terminal(folder) as terminal:
            if language != "python":
                type_block(terminal, text, reflectance)
            elif is_run(text):
                terminal.python(GIVEN + text)


def test_commands_name_real_options_and_targets(page):
    """Also those that are not run, and those in running text."""
    prose = FENCE.sub("", page.read_text("utf-8"))
    shown = re.findall(r"`(?:\.venv/bin/)?((?:hyperswath|make)\s[^`]*)`", prose)
    shown += [line for kind, text in blocks(page) if kind != "python" for line in commands(text)]
    for line in shown:
        program, *words = shlex.split(line)
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True)
        elif program == "hyperswath" and not line.startswith(HEADER_FIELDS):
            command = get_command(app)
            while words and hasattr(command, "commands") and re.match("[a-z]", words[0]):
                assert words[0] in command.commands, line
                command = command.commands[words.pop(0)]
            known = {name for each in command.params for name in each.opts + each.secondary_opts}
            options = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
            assert options <= known | {"--help"}, line
        else:
            for path in (word for word in words if re.match("(bench|docker|tests)/", word)):
                assert (ROOT / path).exists(), line
