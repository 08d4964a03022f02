"""Opening MATLAB and NumPy files. A 2-D array opens as one band, for masks and references."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.mapped_files import track_mapping
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.unpack import unpack
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.wavelength_units import in_nanometres

WAVELENGTHS = re.compile(r"wave|lambda|(^|[._])wv?l", re.I)
# A cube with at most this many bands is taken for an ordinary picture, and is passed over if the
# file also holds a cube with more.
PICTURE_BANDS = 4


def open_npy(path: Path, ranks: Sequence[int]) -> Scene:
    """Memory-map a .npy file. `ranks` lists the numbers of dimensions that are accepted."""
    try:
        array = track_mapping(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError, TokenError) as error:
        raise ValueError(f"it is not a whole .npy file of numbers ({error}).") from error
    return replace(array_scene(path, array, ranks), storage="NumPy", in_place=True)


def array_scene(name: Path, array: Array, ranks: Sequence[int]) -> Scene:
    """Return a scene that views the array. Messages call it `name`."""
    if array.ndim not in ranks or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(
            f"{name}: it holds {array.dtype} of shape {array.shape}, not (lines, samples, bands) "
            "numbers."
        )
    return Scene(name, _as_cube(array))


def open_mat(path: Path, variable: str, ranks: Sequence[int], progress: Progress) -> Scene:
    """Open the named variable of a MATLAB file, or else the only array that is suitable.

    `ranks` lists the accepted numbers of dimensions, in order of preference.
    """
    import h5py
    from scipy.io import matlab

    try:
        if not h5py.is_hdf5(path):
            # MATLAB stores whole-numbered doubles in a smaller integer type. `mat_dtype` restores
            # them, or that type's largest value would be mistaken for saturation.
            loaded = matlab.loadmat(path, mat_dtype=True, struct_as_record=False)
            arrays = dict(_variables(loaded))
            name = _choose_variable(path, {k: v.shape for k, v in arrays.items()}, variable, ranks)
            return _scene(path, "v5", name, _as_cube(arrays[name]), arrays)
        with h5py.File(path) as file:
            arrays = dict(_variables(file))
            name = _choose_variable(
                path, {k: v.shape[::-1] for k, v in arrays.items()}, variable, ranks
            )
            return _scene(path, "v7.3", name, _read_hdf5(arrays[name], progress), arrays)
    except (matlab.MatReadError, OSError, IndexError, TypeError, zlib.error) as error:
        raise ValueError(f"it is not a whole MATLAB file ({error}).") from error


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each real array. Those in structs are named `struct.field`."""
    for name in group:
        value = group.get(name)
        if isinstance(value, np.ndarray) and value.dtype == object and value.size == 1:
            value = getattr(value.item(), "__dict__", None)
        if name.startswith(("_", "#")):
            continue
        if isinstance(value, Mapping) and prefix.count(".") < 8:
            yield from _variables(value, f"{prefix}{name}.")
        elif hasattr(value, "__array__") and value.dtype.kind in "biuf" and value.size:
            yield prefix + name, value


def _choose_variable(
    path: Path, shapes: Mapping[str, tuple[int, ...]], variable: str, ranks: Sequence[int]
) -> str:
    def listed(names: Any) -> str:
        return ", ".join(f"{name} ({' x '.join(map(str, shapes[name]))})" for name in names)

    for rank in ranks:
        found = [name for name, shape in shapes.items() if len(shape) == rank]
        if variable:
            found = [name for name in found if name == variable]
        else:
            found = [name for name in found if sorted(shapes[name])[-2] > 1]
            found = [name for name in found if shapes[name][-1] > PICTURE_BANDS] or found
        if len(found) > 1:
            raise ValueError(
                f"it holds several possible {'cubes' if rank == 3 else 'images'}: {listed(found)}. "
                f"Name one, as in {path.name}:{found[0]}."
            )
        if found:
            return found[0]
    raise ValueError(
        f"it holds no (lines, samples, bands) array{f' named {variable}' if variable else ''}, "
        f"only: {listed(shapes) or 'no numbers'}."
    )


def _read_hdf5(stored: Any, progress: Progress) -> Array:
    """Read an HDF5 dataset as a cube. MATLAB stores the axes in reverse order."""
    if stored.ndim == 2:
        return _as_cube(stored[()].T)
    chunk = (stored.chunks or (1, 1, stored.shape[2]))[::-1]
    return unpack(lambda *at: stored[at[::-1]].T, stored.shape[::-1], chunk, stored.dtype, progress)


def _as_cube(array: Array) -> Array:
    return np.atleast_3d(array.view("u1") if array.dtype == bool else array)


def _scene(path: Path, version: str, name: str, cube: Array, arrays: Mapping[str, Any]) -> Scene:
    wavelength_lists = [
        np.array(array, float).ravel()
        for key, array in arrays.items()
        if WAVELENGTHS.search(key) and cube.shape[2] == math.prod(array.shape) in array.shape
    ]
    bands = Bands(*in_nanometres(wavelength_lists[0] if wavelength_lists else None, None))
    return Scene(path, cube, bands, storage=f"MATLAB {version}, variable {name}")
