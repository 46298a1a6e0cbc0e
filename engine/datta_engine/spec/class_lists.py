"""Reads `--classes`: the name of each of a model's outputs, in order."""

import csv
import io
import os
from pathlib import Path

from datta_engine.core.documents import BadDocument, read_json, read_text
from datta_engine.core.limits import CLASS_LIST_BYTES, CLASSES


def read_class_list(given: str) -> list[str]:
    """`given` is a file, or the names themselves with commas between. A `ValueError` says what is wrong with it."""
    path = Path(os.path.expanduser(given.strip()))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    try:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a list too long for a file's name)
            return _names(_from_json(path) if path.suffix.lower() == ".json" else _from_text(path))
        if "," in given:
            return _names(given.split(","))
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    except csv.Error as error:
        raise ValueError(f"it is not valid CSV ({error}). Give one name a line") from None
    except BadDocument as fault:
        raise ValueError(f"it {fault}") from None
    raise ValueError("there is no such file. Give a file with one name a line, or names with commas between")


def _from_json(path: Path) -> list[str]:
    content = read_json(path, CLASS_LIST_BYTES)
    if not isinstance(content, list) or not all(type(name) in (str, int) for name in content):
        raise BadDocument('should hold one list of names in the order of the outputs, such as ["cat", "dog"]')
    return [str(name) for name in content]


def _from_text(path: Path) -> list[str]:
    text = read_text(path, CLASS_LIST_BYTES).strip()
    if "\n" in text and path.suffix.lower() != ".csv":
        return text.split("\n")
    rows = [row for cells in csv.reader(io.StringIO(text), skipinitialspace=True) if (row := _filled(cells))]
    if len(rows) > 1 and (wide := next((row for row in rows if len(row) > 1), None)):
        raise BadDocument(f"has several columns, as in {wide[:3]}. Keep only the names' column, with no heading")
    return [cell for row in rows for cell in row]


def _filled(words: list[str]) -> list[str]:
    return [name for word in words if (name := " ".join(word.split()))]


def _names(words: list[str]) -> list[str]:
    names = _filled(words)
    if not names:
        raise BadDocument("names no class")
    if len(names) > CLASSES:
        raise BadDocument(f"has {len(names):,} names, and the limit is {CLASSES:,}")
    return names
