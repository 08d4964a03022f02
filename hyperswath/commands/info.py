from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import scene_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes()
def info(
    options: "SceneOptions",
    file: Annotated[Path, typer.Argument(help="A scene, a spectrum file or a .hsw model.")],
) -> None:
    """Show what Hyperswath reads from a scene, a spectrum file or a model."""
    from hyperswath.terminal.tables import show_tables
    from hyperswath_core.model.describe import describe_model
    from hyperswath_core.model.model_file import load_model
    from hyperswath_core.scenes.describe import describe_scene
    from hyperswath_core.spectra.classes import group_measurements
    from hyperswath_core.spectra.describe import describe_spectra
    from hyperswath_core.spectra.library import is_spectrum_file, read_entries

    if file.suffix.lower() == ".hsw":
        facts = describe_model(load_model(file))
    elif is_spectrum_file(file):
        show_tables([describe_spectra(group_measurements(read_entries(file)))], None)
        return
    else:
        facts = describe_scene(scene_options.open_with_progress(file, options))
    for name, value in facts.items():
        print(f"{name + ':':15} {value}")
