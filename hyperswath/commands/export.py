from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options


def export(
    model: options.ModelFile,
    onnx: Annotated[Path | None, typer.Option(help="Write the student here as ONNX.")] = None,
) -> None:
    """Write the Pixel Mode network, in FP32, for another runtime."""
    from hyperswath_core.errors import InputError
    from hyperswath_core.model_file import load_model
    from hyperswath_export.student_file import export_onnx

    if onnx is None:
        raise InputError("Say what to write: --onnx FILE.")
    error = export_onnx(load_model(model), onnx)
    print(f"Wrote {onnx}. It matches the model's test vectors to {error:.1e} in probability.")
