"""The optional packages, and how to get one that is missing."""

import re
import shlex
import sys
from importlib.metadata import distributions
from importlib.util import find_spec

# The pip extra that installs each optional module.
EXTRAS = {
    **dict.fromkeys(("matplotlib", "pymoo", "pyogrio", "shapely", "torch"), "train"),
    **dict.fromkeys(("openvino", "spectral", "threadpoolctl"), "bench"),
    **dict.fromkeys(("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"), "service"),
    **dict.fromkeys(("pydantic", "starlette"), "service"),
    **dict.fromkeys(("dask", "distributed", "psutil"), "dask"),
    **dict.fromkeys(("geopandas", "pandas"), "pandas"),
    "triton": "triton",
}


def require(*modules: str) -> None:
    """Raise ModuleNotFoundError at once if a module that a child process will import is missing.

    Otherwise the error would come only after the earlier work was done.
    """
    for module in modules:
        if not find_spec(module):
            raise ModuleNotFoundError(f"No module named {module!r}", name=module)


def missing_module_advice(error: ModuleNotFoundError) -> str | None:
    """Say how to install the module that is missing, or return None if no extra has it."""
    module = (error.name or "").partition(".")[0]
    return f"this needs {module}. {install_advice(EXTRAS[module])}" if module in EXTRAS else None


def pip_command(*arguments: str) -> str:
    """Return a shell command that runs this environment's pip, even if it is not activated."""
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def install_advice(extra: str) -> str:
    """Return advice on installing an extra. It ends in a command that needs no checkout.

    The command lists the extra's packages by name. Given `hyperswath[extra]`, pip could search a
    package index, where the name `hyperswath` does not belong to this project.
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
