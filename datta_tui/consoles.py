"""The Rich console that commands print through."""

from typing import TextIO

from rich.console import Console


def plain_console(file: TextIO) -> Console:
    """Return a console that sends control codes to a terminal only, whatever FORCE_COLOR says."""
    terminal = file.isatty()
    return Console(file=file, force_terminal=terminal, width=None if terminal else 200, highlight=False)
