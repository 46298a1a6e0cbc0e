"""The folders of files that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

DEMO_FOLDER = _PACKAGE / "demo"
"""The demo's images, weights and source targets."""
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
"""The experiment files. A wheel has them inside the package, and a checkout has them at its root."""
