"""Refusing a second value for an option that takes one file."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

from typer.core import TyperCommand

from hyperswath_core.errors import InputError


class OneFileEachCommand(TyperCommand):
    """A command that refuses a repeated file option, of which typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(word.partition("=")[0] for word in args)
        annotations = self.callback.__annotations__
        for option in self.params:
            if (count := sum(given[name] for name in option.opts if name.startswith("-"))) > 1:
                kind, *_ = get_args(annotations[str(option.name)])
                if kind in (Path, Path | None) or "FILE" in (option.metavar or ""):
                    raise InputError(f"{option.opts[0]} is given {count} times, and takes one.")
        return super().parse_args(ctx, args)
