"""What a view is told about a sweep's progress, wherever the runs take place."""

from dataclasses import dataclass

from datta_engine.core.errors import InputError
from datta_engine.record.reader import RecordReader
from datta_engine.record.tally import Tally
from datta_engine.sweep.folder import Run


@dataclass(frozen=True)
class Status:
    running: list[Run]
    ended: list[tuple[Run, str | None]]
    """Since the last status. Each comes with the reason if it failed."""


class Follower:
    """Counts the images in a record that another process is writing."""

    def __init__(self, run: Run) -> None:
        self._run, self._tally = run, Tally()
        self._reader: RecordReader | None = None

    def images(self) -> tuple[int, int | None]:
        """Return how many images are done, and how many are planned if that is known."""
        try:
            if self._reader and self._reader.rewritten():  # a resume went back to its checkpoint
                self._reader, self._tally = None, Tally()
            self._reader = self._reader or RecordReader(self._run.directory)
            for event in self._reader.read():
                self._tally.add(event)
        except InputError:  # there is no record yet
            pass
        return self._tally.images, self._tally.planned_images or None
