"""Reads `--classes`: the name of each of a model's outputs, in order."""

import csv
import json
import os
from pathlib import Path


def read_class_list(given: str) -> list[str]:
    """`given` is a file, or the names themselves with commas between. A `ValueError` says what is wrong with it."""
    path = Path(given.strip()).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a list too long for a file's name)
        if "," not in given:
            raise ValueError("there is no such file. Give a file with one name a line, or names with commas between")
        return _names(given.split(","))
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from None
    if path.suffix.lower() == ".json":
        content = json.loads(text)
        if not isinstance(content, list):
            raise ValueError("a JSON file should hold one list of names")
        return _names([str(name) for name in content])
    lines = _names(text.splitlines())
    if len(lines) == 1 or path.suffix.lower() == ".csv":
        return _names([cell for row in csv.reader(lines, skipinitialspace=True) for cell in row])
    return lines


def _names(words: list[str]) -> list[str]:
    if names := [word.strip() for word in words if word.strip()]:
        return names
    raise ValueError("it names no class")
