"""The `hyperswath` command: its subcommands, logging and exit codes."""

import atexit
import gc
import logging
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from hyperswath.commands import (
    control,
    demo,
    detect,
    evaluate,
    export,
    info,
    keys,
    replay,
    run,
    serve,
    stim,
    train,
    tune,
)
from hyperswath.commands.bench.app import app as bench
from hyperswath.options.repeated_files import OneFileEachCommand
from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError, error_message
from hyperswath_core.extras import missing_module_advice

app = typer.Typer(
    help="Onboard target detection for line-scan hyperspectral cameras.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    info.info,
    train.train,
    detect.detect,
    evaluate.evaluate,
    export.export,
    run.run,
    replay.replay,
    control.control,
    keys.keys,
    serve.serve,
    stim.stim,
    tune.tune,
):
    app.command(cls=OneFileEachCommand)(command)
app.add_typer(bench, name="bench")


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"hyperswath {RELEASE}")
        raise typer.Exit


@app.callback()
def common_options(
    _: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Importing Numba or torch creates a million long-lived objects. By default the garbage
    # collector would scan them many times at start-up, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.name.startswith("hyperswath"))
    logging.basicConfig(format="%(message)s", level=logging.INFO, handlers=[handler])
    try:
        app(prog_name="hyperswath")
    except (HyperswathError, OSError) as error:
        sys.exit(f"Error: {error_message(error)}")
    except ModuleNotFoundError as error:
        if not (advice := missing_module_advice(error)):
            raise
        sys.exit(f"Error: {advice}")
