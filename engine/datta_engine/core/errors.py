"""The error for input that the user can mend, and the pieces of its messages."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A setting, file or model cannot be used. The message names the cause and the remedy."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence offering the known word nearest to `word`, with a leading space, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many follow."""
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest} more" if rest > 0 else "")


def describe(error: BaseException) -> str:
    """An exception's type and the first line of its text."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
