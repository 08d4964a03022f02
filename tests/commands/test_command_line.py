"""What every command shares: its help, and the advice when an extra is missing."""

import ast
import re
import shlex
import subprocess
import sys
from importlib.metadata import packages_distributions, requires, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hyperswath_core.extras import EXTRAS
from support.commands import COMMAND, ROOT, hyperswath
from support.manual import free_port

# Brought by a package that is listed.
THROUGH = {"llvmlite": "numba", "dask": "distributed", "pydantic": "fastapi"}
THROUGH["cuda"] = "cuda-bindings"  # several packages share this name
ALL_HELP = """
import sys
from typer.main import get_command
from hyperswath.cli import app

def show(command, words):
    assert not app([*words, "--help"], standalone_mode=False)
    for name, subcommand in getattr(command, "commands", {}).items():
        show(subcommand, [*words, name])

show(get_command(app), [])
print(*{name.partition(".")[0] for name in sys.modules})
"""
# Python runs this first, in the commands that a command starts too.
HIDE = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in {hidden}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent)
"""


def packages_of(extra):
    listed = map(Requirement, requires("hyperswath"))
    return {
        each.name for each in listed if not each.marker or each.marker.evaluate({"extra": extra})
    }


def test_the_version_is_the_changelogs_latest():
    latest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1]
    assert hyperswath("--version") == f"hyperswath {latest}\n"
    assert version("hyperswath") == latest


def test_no_help_page_loads_a_heavy_library():
    printed = subprocess.check_output([sys.executable, "-c", ALL_HELP], text=True)
    assert printed.count("Usage:") > 20
    assert not {"numpy", "zmq", "torch", "fastapi"} & set(printed.splitlines()[-1].split())


def test_every_import_comes_with_the_base_or_with_its_extra():
    modules = set()
    for path in [*ROOT.glob("hyperswath/**/*.py"), *ROOT.glob("*/hyperswath_*/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                modules |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    for module in modules - sys.stdlib_module_names:
        if not module.startswith("hyperswath"):
            provider = THROUGH.get(module) or providers.get(module, [module])[0]
            assert canonicalize_name(provider) in packages_of(EXTRAS.get(module, "")), module


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("train flight.hdr --points points.csv -o {out}.hsw", "train"),
        ("tune flight.hdr -o {out}.json", "train"),
        ("evaluate model.hsw flight.hdr --truth points.csv -o {out}", "train"),
        ("evaluate --split flight.hdr --truth points.csv", "train"),
        ("demo -o {out}", "train"),
        ("demo --live -o {out}", "service"),
        ("serve model.hsw", "service"),
        ("detect model.hsw flight.hdr -o {out} --scheduler tcp://127.0.0.1:{port}", "dask"),
        ("stim flight.hdr -o {out} --scheduler tcp://127.0.0.1:{port}", "dask"),
        ("bench", "bench"),
        ("bench stim", "bench"),
        ("bench files", "train"),
        ("bench tune", "train"),
        ("bench service", "service"),
    ],
)
@pytest.mark.slow
def test_a_missing_extra_gives_its_install_command(words, extra, model_path, tmp_path, monkeypatch):
    hidden = {module for module in EXTRAS if EXTRAS[module] == extra}
    (tmp_path / "sitecustomize.py").write_text(HIDE.format(hidden=hidden))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    words = words.format(out=tmp_path / "out", port=free_port()).split()
    printed = hyperswath(*words, fails=True, cwd=model_path.parent)
    (advice,) = (shlex.split(line) for line in printed.splitlines() if " -m pip " in line)
    assert advice[:4] == [COMMAND[0], "-m", "pip", "install"]
    assert {Requirement(word).name for word in advice[4:]} == packages_of(extra) - packages_of("")
