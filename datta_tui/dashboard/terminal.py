"""Keeps the terminal for the dashboard alone, and draws in ASCII on one that does not use UTF-8."""

import codecs
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from rich.cells import cell_len

_LOOKALIKES = {
    "=": "━═",
    "-": "─–—▔▁▃▄▀",
    "|": "│┃▏▎▍▊▐▕",
    ":": "┊▒",
    "+": "┴╭╮╰╯┌┐└┘✓",
    "#": "█▉▋▌▓",
    ".": "░·",
    "~": "…≈±",
    "^": "▲⇧↑",
    "v": "▼↓",
    "<": "←≤",
    ">": "→▸",
    "*": "◆•",
    "x": "✗×",
    "/": "÷",
    "t": "τ",
    "d": "Δδ",
}
_ASCII = {glyph: lookalike for lookalike, glyphs in _LOOKALIKES.items() for glyph in glyphs}


def _as_ascii(glyph: str) -> str:
    """Return ASCII of the same width, so that the columns after it stay in place."""
    base = unicodedata.normalize("NFD", glyph)[0]
    return _ASCII.get(glyph) or (base if base.isascii() else "?" * cell_len(glyph))


def _replace(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_as_ascii, error.object[error.start : error.end])), error.end


codecs.register_error("datta-lookalike", _replace)


def shows_unicode() -> bool:
    return codecs.lookup(sys.stderr.encoding).name == "utf-8"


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
            copy = os.fdopen(os.dup(descriptor), "w", 1, encoding, "datta-lookalike")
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
