"""What it takes to use the optional RobustBench package, whose release 1.1.1 cannot be imported as it is."""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from datta_engine.core.errors import InputError, describe

_INSTALL = "pip install robustbench==1.1.1"


def _folder() -> Path:
    spec = find_spec("robustbench")
    if not spec or not spec.origin:
        raise InputError(f"This needs RobustBench, the extra datta-tui[robustbench]. Install it with: {_INSTALL}")
    return Path(spec.origin).parent


def import_robustbench() -> ModuleType:
    """It asks for `pkg_resources`, which setuptools has dropped, and for `pyautoattack` by an older name."""
    folder, stand_ins = _folder(), dict[str, ModuleType]()
    if "robustbench" in sys.modules:
        return sys.modules["robustbench"]
    try:
        with warnings.catch_warnings(action="ignore"):  # about its own use of timm and PyTorch
            if "pkg_resources" not in sys.modules:
                stand_ins["pkg_resources"] = stub = ModuleType("pkg_resources")
                vars(stub)["resource_filename"] = lambda _, name: str(folder / name)
            if not find_spec("autoattack"):
                stand_ins |= {name: import_module(f"py{name}") for name in ("autoattack", "autoattack.state")}
            sys.modules.update(stand_ins)
            return import_module("robustbench")
    except Exception as error:  # a broken installation fails in many ways
        raise InputError(f"Could not import RobustBench ({describe(error)}). Mend it with: {_INSTALL}") from None
    finally:
        for name in stand_ins:
            sys.modules.pop(name, None)


def imagenet_subset() -> set[str]:
    """The `wnid/file` paths of the 5,000 ImageNet images that its leaderboard is scored on."""
    path = _folder() / "helper_files" / "imagenet_test_image_ids.txt"
    try:
        return set(path.read_text().split())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Uninstall RobustBench, then: {_INSTALL}") from None
