"""Reads the small files that people write and pass around: text, TOML and JSON. An `OSError` is left to the caller."""

import io
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from datta_engine.core.limits import MB, NESTING

_NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8"
_TOO_DEEP = f"is nested more than {NESTING} levels deep"
_TOO_LONG = "holds a whole number of over 64 bits"
# tomllib takes memory in the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{NESTING}}}""")


class BadDocument(ValueError):
    """What is wrong with a file, worded to follow its name."""


def starts_like_page(head: bytes) -> bool:
    start = head[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head"))


def read_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with any kind of line end as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(_read(path, limit)), "utf-8-sig").read()
    except UnicodeError:
        raise BadDocument(_NOT_UTF8) from None


def read_toml(path: Path, limit: int) -> dict[str, Any]:
    text = read_text(path, limit)
    if _DEEP_KEY.search(text):
        raise BadDocument(_TOO_DEEP)
    try:
        return _bounded(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+), column (\d+)\)$", str(error))
        found = _quote(text, int(place[1]), int(place[2])) if place else ""
        raise BadDocument(f"is not valid TOML: {error}{found}") from None
    except (RecursionError, ValueError) as error:
        raise _excess(error) from None


def read_json(path: Path, limit: int) -> Any:
    try:
        return _bounded(json.loads(_read(path, limit), object_pairs_hook=_once_each))
    except json.JSONDecodeError as error:
        cut = error.pos >= len(error.doc.rstrip())
        found = ", where it is cut short" if cut else _quote(error.doc, error.lineno, error.colno)
        raise BadDocument(
            f"is not valid JSON: {error.msg} (at line {error.lineno}, column {error.colno}){found}"
        ) from None
    except UnicodeError:
        raise BadDocument(_NOT_UTF8) from None
    except (RecursionError, ValueError) as error:
        raise _excess(error) from None


def _read(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except ValueError:
        raise BadDocument("is no valid name for a file") from None
    if len(content) > limit:
        raise BadDocument(f"is larger than the limit of {limit // MB} MB")
    if not content.strip():
        raise BadDocument("is empty")
    if starts_like_page(content):
        raise BadDocument("is a web page (HTML). Download the raw file, not the page that shows it")
    return content


def _quote(text: str, line: int, column: int) -> str:
    """The text around a fault. `repr` shows what an editor hides, such as a no-break space."""
    start = max(column - 40, 0)
    excerpt = text.split("\n", line)[line - 1][start : start + 80].strip(" \t\r")
    return ", in " + repr(excerpt).replace("\\\\", "\\") if excerpt else ""


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise BadDocument(f"sets {key} twice")
        table[key] = value
    return table


def _bounded(content: Any) -> Any:
    """Refuse what the parsers take, but `repr`, `==` or `float` would fail on."""
    level = [content]
    for _ in range(NESTING + 1):
        if any(isinstance(value, int) and value.bit_length() > 64 for value in level):
            raise BadDocument(_TOO_LONG)
        nests = [value for value in level if isinstance(value, dict | list)]
        if not nests:
            return content
        level = [value for nest in nests for value in (nest.values() if isinstance(nest, dict) else nest)]
    raise BadDocument(_TOO_DEEP)


def _excess(error: Exception) -> BadDocument:
    """Beyond their own errors, the parsers raise on deep nesting and on thousands of digits."""
    if isinstance(error, BadDocument):
        return error
    return BadDocument(_TOO_DEEP if isinstance(error, RecursionError) else _TOO_LONG)
