"""A scene or a model in words."""

from hyperswath_core.model import Bands, Model
from hyperswath_core.scene import Scene


def describe_scene(scene: Scene) -> dict[str, str]:
    lines, samples, bands = scene.cube.shape
    return {
        "size": f"{lines} lines x {samples} samples x {bands} bands",
        "type": scene.cube.dtype.name,
        "wavelengths": _wavelengths(scene.bands),
        "map": scene.grid.envi_fields["map info"] if scene.grid else "none",
    }


def describe_model(model: Model) -> dict[str, str]:
    student = model.student
    return {
        "model id": model.id,
        "classes": ", ".join(model.classes),
        "bands": f"{student.bands}, of which {len(student.used)} are used",
        "wavelengths": _wavelengths(model.bands),
        "student": f"{len(student.bias1)} and {len(student.bias2)} hidden units",
        **{name: str(value) for name, value in model.training.items()},
    }


def _wavelengths(bands: Bands) -> str:
    centres = bands.wavelength_nm
    return "not given" if centres is None else f"{centres.min():.1f} to {centres.max():.1f} nm"
