"""Progress bars on the terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress as Bar

from hyperswath_core.progress import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    # Printed lines appear above the bar, unless standard output is redirected.
    with Bar(console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def progress_bar_on_demand(title: str) -> Iterator[Progress]:
    """Yield a callback whose bar appears only when it is first called."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar(title)))
        yield lambda done, total: bar()(done, total)
