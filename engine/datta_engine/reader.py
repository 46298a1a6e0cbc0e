"""Reads a run directory, which may still be growing. It never imports or runs anything that the record names."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from datta_engine.errors import InputError, some
from datta_engine.events import StoredEvent
from datta_engine.record import CONFIG, EVENTS, PACE, THUMBNAILS, check_format

_CHUNK = 2 << 20
_LONGEST_LINE = 64 << 20
_decode = msgspec.json.Decoder(StoredEvent).decode


class _Tail:
    """The events in a file that have not been read yet."""

    def __init__(self, path: Path) -> None:
        self.path, self.offset, self.size, self._lines = path, 0, 0, 0
        self._last = b""
        """The line that ends at `offset`."""

    def rewritten(self) -> bool:
        try:
            with self.path.open("rb") as file:
                return not self._find_place(file)
        except OSError as error:
            return isinstance(error, FileNotFoundError) and self.offset > 0

    def _find_place(self, file: BinaryIO) -> bool:
        """Go to `offset`, if the file still has the last line read there."""
        file.seek(self.offset - len(self._last))
        return file.read(len(self._last)) == self._last

    def read(self) -> list[StoredEvent]:
        # Opened anew each time: a network file system shows another machine's writes only then.
        with self.path.open("rb") as file:
            self.size = file.seek(0, 2)
            if not self._find_place(file):
                self.size = self.offset
                return []
            lines = (file.read(_CHUNK) + file.readline(_LONGEST_LINE)).split(b"\n")
        if len(unfinished := lines.pop()) >= _LONGEST_LINE:
            raise InputError(f"{self.path} has a line of over {_LONGEST_LINE >> 20} MB, so it is no run record.")
        events = []
        for line in lines:
            self._lines += 1
            self._last = line + b"\n"
            self.offset += len(self._last)
            try:
                events += [_decode(line)] if line.strip() else []
            except (msgspec.DecodeError, UnicodeError) as error:
                raise InputError(
                    f"Line {self._lines} of {self.path} is damaged ({error}). Copy the run again, or delete that line."
                ) from None
        if not lines and unfinished:  # cut off, or still being written: look again next time
            self.size = self.offset
        return events


class RecordReader:
    def __init__(self, directory: Path) -> None:
        self.directory = directory = directory.expanduser()
        self.config = _read_config(directory)
        self._events, self._pace = _Tail(directory / EVENTS), _Tail(directory / PACE)

    def read(self) -> list[StoredEvent]:
        """The next few megabytes of new events. An unfinished last line is left for later."""
        try:
            return self._events.read() + (self._pace.read() if self._pace.path.exists() else [])
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None

    def rewritten(self) -> bool:
        """Whether what was read is no longer the start of the record, as when `--resume` has cut it back.

        While that is so, `read` gives nothing more of that file. A new reader gives the record as it now is.
        """
        return self._events.rewritten() or self._pace.rewritten()

    @property
    def share_read(self) -> float:
        """Below 1 while there is more to read."""
        return min(tail.offset / tail.size if tail.size else 1 for tail in (self._events, self._pace))

    @property
    def last_written(self) -> float:
        return self._events.path.stat().st_mtime

    def thumbnails(self, offset: int, length: int) -> bytes:
        """A batch's JPEG strip, or nothing if the run was copied without its thumbnails."""
        try:
            with (self.directory / THUMBNAILS).open("rb") as file:
                file.seek(offset)
                return file.read(min(length, _CHUNK))
        except (OSError, ValueError):
            return b""


def _read_config(directory: Path) -> dict[str, Any]:
    path = directory / CONFIG
    try:
        config = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        inside = sorted((str(found.parent) for found in directory.glob(f"*/{EVENTS}")), reverse=True)
        remedy = f"It holds these runs: {some(inside, 3)}." if inside else f"Give a folder with {CONFIG} and {EVENTS}."
        raise InputError(f"{directory} is not a run directory. {remedy}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Copy the run again.") from None
    if not isinstance(config, dict) or "format" not in config:
        raise InputError(f"{path} is not a run's {CONFIG}. Give a directory that datta-tui wrote.")
    check_format(config["format"], path)
    return config
