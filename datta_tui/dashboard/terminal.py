"""Keeps the terminal for the dashboard alone, and draws in ASCII on one that does not use UTF-8."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from datta_tui.lookalikes import LOOKALIKE, is_utf_8


def shows_unicode() -> bool:
    return is_utf_8(sys.stderr)


@contextmanager
def terminal_reserved() -> Iterator[None]:
    """Discard what native code, such as FFmpeg, and child processes write to descriptors 1 and 2.

    Python's own streams, on which Textual draws, go to the terminal through copies of those descriptors.
    """
    encoding = "utf-8" if shows_unicode() else "ascii"
    with ExitStack() as undo:
        nowhere = undo.enter_context(open(os.devnull, "wb"))  # noqa: PTH123
        for descriptor, name in (1, "stdout"), (2, "stderr"):
            getattr(sys, name).flush()
            copy = os.fdopen(os.dup(descriptor), "w", 1, encoding, LOOKALIKE)
            undo.callback(_close, copy)
            undo.callback(os.dup2, copy.fileno(), descriptor)
            os.dup2(nowhere.fileno(), descriptor)
            for alias in name, f"__{name}__":
                undo.callback(setattr, sys, alias, getattr(sys, alias))
                setattr(sys, alias, copy)
        yield


def _close(stream: TextIO) -> None:
    with suppress(OSError):  # the terminal may be gone
        stream.close()
