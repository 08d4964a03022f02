"""Compiling kernels, with a disk cache that notices a change in any file that they inline."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic as numba_intrinsic

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _sources_digest(package: Path) -> str:
    folders = Path(__file__).parent, package, package.parent
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """A disk cache whose key also covers the source files that a kernel may inline from.

    Numba's own key covers only the function's file. This key adds the function's folder, the folder
    above it and `simd`.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        package = Path(self._py_func.__code__.co_filename).parent
        return *super()._index_key(sig, codegen), _sources_digest(package)


def kernel(function: Function) -> Function:
    """Compile a function for Python to call. The compiled function releases the GIL."""
    dispatcher = numba.njit(function, **_OPTIONS)
    try:
        dispatcher._cache = _PackageCache(function)
    except RuntimeError:
        log.warning("No folder can hold the kernel cache; set NUMBA_CACHE_DIR to start faster.")
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, inlined so that vectors stay in registers."""
    return cast(
        Function, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    )


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function that kernels call and that is written as LLVM instructions."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(typer))
