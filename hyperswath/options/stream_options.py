"""Options of the commands that talk to a runtime."""

from pathlib import Path
from typing import Annotated

import typer

To = Annotated[str, typer.Option("--to", help="The runtime's --input endpoint.")]
Keys = Annotated[Path | None, typer.Option(help="This party's folder from `hyperswath keys`.")]
Timeout = Annotated[float, typer.Option(min=0, max=86_400, help="Seconds to wait for the runtime.")]
