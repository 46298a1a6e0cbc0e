"""How slow work, such as a download, reports its progress to a view. Progress is not recorded."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""A function that is called with the name of a task, the amount done, and the total if it is known."""


def no_progress(task: str, done: int, total: int | None) -> None:
    """Show nothing."""
