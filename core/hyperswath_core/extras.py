"""The optional packages, and how to get one that is missing."""

import re
import shlex
import sys
from importlib.metadata import distributions
from importlib.util import find_spec

# The extra that brings each module.
EXTRAS = {
    **dict.fromkeys(("matplotlib", "pymoo", "pyogrio", "shapely", "torch"), "train"),
    **dict.fromkeys(("openvino", "spectral", "threadpoolctl"), "bench"),
    **dict.fromkeys(("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"), "service"),
    **dict.fromkeys(("pydantic", "starlette"), "service"),
    **dict.fromkeys(("dask", "distributed", "psutil"), "dask"),
    "triton": "triton",
}


def require(*modules: str) -> None:
    """Fail now, and not after the work, for what a child process will import."""
    for module in modules:
        if not find_spec(module):
            raise ModuleNotFoundError(f"No module named {module!r}", name=module)


def pip_command(*words: str) -> str:
    """A command for this environment's pip, whether or not the environment is active."""
    return shlex.join([sys.executable, "-m", "pip", *words])


def install_advice(extra: str) -> str:
    """Advice that ends in a command, which works with no checkout and in this environment.

    It names the extra's packages: for `hyperswath[extra]`, pip could go to an index, where that
    name is not ours.
    """
    in_checkout = f"pip install '.[{extra}]'"
    pattern = re.compile(rf"(.*?) *; extra == .{extra}.")
    packages = {
        match[1]
        for installed in distributions(name="hyperswath")
        for match in map(pattern.fullmatch, installed.requires or ())
        if match
    }
    if not packages:  # run from a checkout, with nothing installed
        return f"In Hyperswath's folder, run: {in_checkout}"
    command = pip_command("install", *sorted(packages))
    return (
        f"It is in the {extra} extra (in a checkout: {in_checkout}). From anywhere, run:\n{command}"
    )
