"""Fresh installs, from a wheel and from a git URL, used from outside the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy as np
import pytest
from packaging.requirements import Requirement

from support.commands import ROOT
from support.manual import Terminal
from support.service import NPY, array, npy
from support.stored import CHECKS, RELEASES, call

OLDEST, NEWEST = "3.10", "3.14"  # h5py has no wheel for 3.15
# Between them, these use every library that has a lower bound.
WITH_OLDEST_LIBRARIES = """
    tests/core tests/export tests/service/analysis tests/service/http/test_uploads.py
    tests/commands/test_stim_commands.py tests/commands/test_end_to_end.py
    tests/release/test_stored.py tests/runtime/backends/gpu/test_driver.py
    tests/runtime/archive/test_cluster.py::test_a_bad_scene_does_not_stop_the_rest
    tests/runtime/stream/protocol tests/train/evaluation
"""
TEST_TOOLS = "httpx", "hypothesis", "pytest", "tifffile"
PAGE = ROOT / "service/hyperswath_service/page"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PIP_CONSTRAINT", (ROOT / "constraints.txt").as_uri())
    monkeypatch.setenv("PIP_COMPILE", "0")  # most of an install's time, for files never imported


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git would take, as they are now, in a repository of their own."""
    folder = tmp_path_factory.mktemp("source")
    listed = call(["git"], "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for words in ("init", "add .", "commit -m test"):
        call(git, *words.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call([sys.executable, "-m", "pip"], "wheel", "--no-deps", repository, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(repository):
    return f"git+file://localhost{quote(str(repository))}"  # older pips insist on a host


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep it, and an environment is up to a gigabyte


def find_python(version):
    words = ["env", f"PYENV_VERSION={version}", f"python{version}"]
    done = subprocess.run([*words, "-c", "import sys; print(sys.executable)"], capture_output=True)
    if done.returncode:
        pytest.skip(f"there is no python{version} on the PATH")
    return os.fsdecode(done.stdout.strip())


class Environment:
    def __init__(self, python, folder):
        self.folder, self.bin = folder, folder / "environment/bin"
        call([python], "-m", "venv", self.bin.parent, cwd=folder)
        self.command = [self.bin / "hyperswath"]

    def install(self, *words):
        call([self.bin / "python", "-m", "pip", "install"], *words, cwd=self.folder)

    def has(self, pattern):
        return any(self.bin.parent.glob(f"lib/*/site-packages/{pattern}"))

    def advice(self, *words):
        """The install command that a failing command ends with."""
        done = subprocess.run([*self.command, *words], cwd=self.folder, capture_output=True)
        assert done.returncode == 1
        return shlex.split(done.stderr.decode().splitlines()[-1])

    def check_onboard(self):
        assert self.has("hyperswath-*/licenses/LICENSE")
        assert not self.has("fastapi")
        for check in CHECKS:
            check(self.command, RELEASES[-1], self.folder)

    def check_service(self):
        assert not self.has("torch")
        shutil.copy(RELEASES[-1] / "model.hsw", self.folder)
        with Terminal(self.folder, self.bin) as terminal:
            terminal.type("hyperswath serve model.hsw")
            address = terminal.local("http://127.0.0.1:8000")
            client = httpx.Client(base_url=address, timeout=120, trust_env=False)
            terminal.enter_context(client)
            for route in ("/", "/healthz", "/docs", "/openapi.json", "/metrics"):
                client.get(route).raise_for_status()
            for file in PAGE.iterdir():
                assert client.get(f"/page/{file.name}").content == file.read_bytes()
            tile = np.random.default_rng(0).uniform(0.1, 0.4, (20, 20, 12))
            for route in ("/v1/context", "/v1/stim"):
                headers = {"Content-Type": NPY, "Accept": NPY}
                scores = array(client.post(route, content=npy(tile), headers=headers))
                assert scores.shape[:2] == tile.shape[:2]
                assert np.isfinite(scores).all()


def test_a_wheel_on_the_oldest_python(wheel, folder):
    """The service comes by the printed command, once the wheel has gone."""
    fresh = Environment(find_python(OLDEST), folder)
    fresh.install(copy := Path(shutil.copy(wheel, folder)))
    copy.unlink()
    fresh.check_onboard()
    call(fresh.advice("serve", RELEASES[-1] / "model.hsw"), cwd=folder)
    fresh.check_service()


def test_the_images_install_with_the_pip_of_ubuntu_22_04(repository, folder, monkeypatch):
    """JetPack 6 has that pip, and a system-wide `packaging` that is too old for our build."""
    python, system = Path(find_python(OLDEST)).resolve(), folder / "system"
    library = system / f"lib/python{OLDEST}"
    (library / "site-packages").mkdir(parents=True)
    for path in (python.parents[1] / library.relative_to(system)).iterdir():
        if path.name != "site-packages":
            (library / path.name).symlink_to(path)
    (system / "bin").mkdir()
    real = shutil.copy(python, system / "bin/python")
    old = "--target", library / "site-packages", "packaging==21.3"
    call([sys.executable, "-m", "pip", "install"], *old, cwd=folder)
    (system / "bin/python3").write_text(  # `venv` is its one use, with the folder as the last word
        f'#!/bin/sh\n"{real}" "$@" && "$4/bin/python" -m pip install pip==22.0.2\n'
    )
    (system / "bin/python3").chmod(0o755)
    source = shutil.copytree(repository, folder / "source")
    with (source / "constraints.txt").open("a") as constraints:
        constraints.write("rich==13.9.4\n")
    monkeypatch.setenv("PATH", f"{system / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("PIP_CONSTRAINT")
    subprocess.run([source / "docker/install", folder / "image", "service"], check=True)
    assert any(folder.glob("image/lib/*/site-packages/rich-13.9.4.dist-info"))


def test_a_git_url_on_the_newest_python(git_url, folder):
    fresh = Environment(find_python(NEWEST), folder)
    fresh.install(git_url)
    fresh.check_onboard()
    fresh.install(f"hyperswath[service] @ {git_url}")
    fresh.check_service()


def test_the_demo_with_the_train_extra(wheel, git_url, folder):
    fresh = Environment(sys.executable, folder)
    for source in (wheel.as_uri(), git_url):
        fresh.install(f"hyperswath[train] @ {source}")
        assert "Targets found" in call(fresh.command, "demo", cwd=folder)
        call([fresh.bin / "python", "-m", "pip"], "uninstall", "--yes", "hyperswath", cwd=folder)


def test_the_oldest_libraries_that_we_accept(wheel, folder):
    """Each at its declared lower bound, but for those that `constraints.txt` pins."""
    pinned, bounds = (ROOT / "constraints.txt").read_text(), set()
    for each in map(Requirement, requires("hyperswath")):
        applies = not each.marker or each.marker.evaluate({"extra": "dev"})
        if applies and f"{each.name}==" not in pinned:
            bounds |= {f"{each.name}=={s.version}" for s in each.specifier if s.operator == ">="}
    assert len(bounds) > 20
    fresh = Environment(sys.executable, folder)
    fresh.install(f"hyperswath[bench,dask,service] @ {wheel.as_uri()}", *TEST_TOOLS, *bounds)
    # Old releases use what their own dependencies have since deprecated, which is no fault of ours.
    words = "-q", "-p", "no:warnings", "-p", "no:cacheprovider", *WITH_OLDEST_LIBRARIES.split()
    subprocess.run([fresh.bin / "python", "-m", "pytest", *words], cwd=ROOT, check=True)
