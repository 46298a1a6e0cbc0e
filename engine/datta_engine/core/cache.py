"""Where downloads and computed targets are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("DATTA_CACHE_DIR") or platformdirs.user_cache_dir("datta-tui")).expanduser().absolute()
