from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options

MATCH_MESSAGE = "It matches the model's test vectors to {:.1e} in log-odds."


def export(
    model: common_options.ModelFile,
    onnx: Annotated[Path | None, typer.Option(help="Write the student here as ONNX.")] = None,
    tensorrt: Annotated[Path | None, typer.Option(help="Write a TensorRT engine here.")] = None,
    sm: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="With --tensorrt, the engine's compute capability, such as 86. Default: this "
            "GPU's, or with none 89, an RTX 4090's.",
        ),
    ] = None,
) -> None:
    """Write the Pixel Mode network, in FP32, for another runtime."""
    from hyperswath_core.errors import InputError
    from hyperswath_core.model.model_file import load_model
    from hyperswath_export.engine_file import export_engine
    from hyperswath_export.student_file import export_onnx

    files = [path.resolve() for path in (model, onnx, tensorrt) if path]
    if len(files) == 1:
        raise InputError("Say what to write: --onnx FILE, --tensorrt FILE or both.")
    if sm and not tensorrt:
        raise InputError("--sm names the GPU that an engine is for, so it needs --tensorrt FILE.")
    if len(set(files)) < len(files):
        raise InputError("The model and each file to write need different names.")
    loaded = load_model(model)
    if onnx:
        print(f"Wrote {onnx}.", MATCH_MESSAGE.format(export_onnx(loaded, onnx)))
    if tensorrt:
        engine = export_engine(loaded, tensorrt, sm)
        unchecked = "It has not been run, as no such GPU is here."
        print(
            f"Wrote {tensorrt}, for {engine.runtime} on sm_{engine.capability}.",
            unchecked if engine.error is None else MATCH_MESSAGE.format(engine.error),
        )
