from pathlib import Path
from typing import Annotated

import typer


def keys(
    folder: Annotated[
        Path, typer.Argument(help="The folder for the keys; each party gets a subfolder.")
    ],
    clients: Annotated[
        list[str], typer.Argument(metavar="CLIENT...", help="Names, such as camera.")
    ],
) -> None:
    """Make the keys that encrypt a stream between machines."""
    from hyperswath_runtime.stream.protocol.keys import RUNTIME, make_keys

    make_keys(folder, clients)
    for name in (RUNTIME, *clients):
        print(f"{name}: --keys {folder / name}")
