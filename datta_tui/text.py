"""Wording and number formats that the headless report and the dashboard share."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from datta_engine.registry import short_name


def printable(text: object) -> str:
    """One line with no control characters, so that a name cannot carry terminal escapes."""
    return "".join(c if c.isprintable() else "?" for c in unicodedata.normalize("NFC", " ".join(str(text).split("\n"))))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def rate(images_per_second: float) -> str:
    return f"{images_per_second:,.{0 if images_per_second >= 10 else 1}f} img/s"


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def headline(config: Mapping[str, Any]) -> str:
    """An experiment in a few words, from its settings."""
    order = f"dirichlet {config.get('delta')}" if config.get("order") == "dirichlet" else config.get("order")
    setting = "continual" if config.get("continual") else "single-domain"
    method = short_name(config.get("method"))
    return f"{method} on {config.get('dataset')}, {setting}, {order}, batch {config.get('batch_size')}"
