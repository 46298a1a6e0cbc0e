"""Reads the value of `--input`, and keeps a URL's passwords and tokens out of everything that prints or stores it."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from datta_engine.spec.fields import absolute

HIDDEN = "***"
_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera\s*(?::\s*(.*))?", re.IGNORECASE)
_QUERY_PART = re.compile(r"[?&#;](?:([\w.-]*)=)?([^&;#]*)")
_HARMLESS = {"action", "camera", "channel", "fps", "profile", "resolution", "stream", "subtype"}
"""The query keys by which cameras choose a picture. Any other value may be a token."""
_SECRET_IN_PATH = re.compile(r"(?:pass(?:word|wd)?|pwd|token|key|secret|auth)=([^&]*)", re.IGNORECASE)


class Url(str):
    """A URL with `***` in place of its secrets. As text it is safe to show, and only `secret` holds the whole URL."""

    secret: str

    @classmethod
    def of(cls, given: str) -> Self:
        url = cls(_hide_secrets(given))
        url.secret = given
        return url

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def lacks_secret(self) -> bool:
        """Whether it was read back from a record, which holds only the `***`."""
        return HIDDEN in self and self.secret == self


def read_address(given: object) -> str | None:
    """Return a `Url`, `camera:NAME` or an absolute path. No URL is refused here, since the message would quote it."""
    if given is None or isinstance(given, Url):
        return given
    if not isinstance(given, str | Path) or not (text := str(given).strip()):
        raise ValueError("give a video file, a folder of frames, camera:N or a URL")
    if scheme := _SCHEME.match(text):
        if scheme[1].lower() == "file":
            return str(absolute(unquote(text[scheme.end() :])))
        return Url.of(scheme[0].lower() + text[scheme.end() :])
    if (camera := _CAMERA.fullmatch(text)) and (camera[1] is not None or not Path(text).exists()):
        return f"camera:{camera[1] or 0}"
    return str(absolute(text))


def camera_name(address: str) -> str | None:
    """Return the `N` of `camera:N`, or None for any other address."""
    return address.removeprefix("camera:") if address.startswith("camera:") else None


def is_path(address: object) -> bool:
    """Return whether an address names a file or a folder."""
    return isinstance(address, str) and not _SCHEME.match(address) and camera_name(address) is None


def _hide_secrets(url: str) -> str:
    """Users seldom escape a password's `@`, `/` or `?`, so whatever any reading takes for a secret is hidden."""
    start = url.index("://") + 3
    spans = [found.span(1) for found in _SECRET_IN_PATH.finditer(url, start)]
    if query := re.compile("[?#]").search(url, start):
        parts = _QUERY_PART.finditer(url, query.start())
        spans += [part.span(2) for part in parts if (part[1] or "").lower() not in _HARMLESS]
    if (at := url.rfind("@", start)) >= 0:
        if (colon := url.find(":", start, at)) >= 0:
            spans.append((colon + 1 if colon + 1 < at else start, at))
        elif "/" not in url[start:at]:  # a name with no password is a token
            spans.append((start, at))
    shown, end = "", -1
    for first, last in sorted(span for span in spans if span[0] < span[1]):
        if first > end:
            shown += url[max(end, 0) : first] + HIDDEN
        end = max(end, last)
    return shown + url[max(end, 0) :]
