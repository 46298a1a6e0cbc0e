"""Loads weights from a file without running any code in it."""

import hashlib
import os
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from datta_engine.core.errors import InputError, some
from datta_engine.core.fetch import is_web_page
from datta_engine.core.limits import CLASSES, MB, allowed_expansion

_REMEDY = "Download or copy it again."
_WRAPPERS = ("state_dict", "model", "model_state_dict", "net", "last")
_PREFIXES = ("module.", "model.", "_orig_mod.")
_OPTIONAL = ("mu", "sigma", "num_batches_tracked")
"""Buffers that RobustBench's checkpoints, or old ones, may lack."""
_SCALAR = np.float64(0).__reduce__()[0]
NUMPY_SCALARS: list[Any] = [
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")),
]
"""Training scripts often save an accuracy beside the weights as a NumPy scalar."""


def load_checkpoint(model: nn.Module, path: Path, remedy: str = _REMEDY, spare_keys: bool = False) -> None:
    """Put the weights in `path` into `model`. `remedy` says how to replace a damaged file."""
    model.load_state_dict(check_fit(model, read_checkpoint(path, remedy), path, spare_keys=spare_keys), strict=False)


def build_for(path: Path, build: Callable[[int], nn.Module], renames: Mapping[str, str] | None = None) -> nn.Module:
    """The network that `build` makes for as many outputs as the checkpoint has, holding its weights."""
    state = {
        ".".join((renames or {}).get(part, part) for part in key.split(".")): value
        for key, value in read_checkpoint(path).items()
    }
    model = build(1000)
    state = _respelled(state, model)
    heads = [key for key, value in model.named_parameters() if value.ndim > 1 and len(value) == 1000]
    if heads and heads[-1] in state and state[heads[-1]].ndim > 1 and len(state[heads[-1]]) != 1000:
        if (outputs := len(state[heads[-1]])) > CLASSES:
            raise InputError(f"{path} has {outputs:,} outputs, and the limit is {CLASSES:,}. Check --checkpoint.")
        model = build(outputs)
    model.load_state_dict(check_fit(model, state, path), strict=False)
    return model


def _respelled(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    # The model's own names may begin with a prefix too, so keep the spelling that matches best.
    spellings, own = [state], model.state_dict()
    while prefix := next((p for p in _PREFIXES if any(key.startswith(p) for key in spellings[-1])), None):
        spellings.append({key.removeprefix(prefix): value for key, value in spellings[-1].items()})
    return max(spellings, key=lambda spelling: len(spelling.keys() & own.keys()))


def check_fit(
    model: nn.Module,
    state: dict[str, Tensor],
    path: Path,
    remedy: str = "Check --model and --checkpoint.",
    spare_keys: bool = False,
) -> dict[str, Tensor]:
    """`state` under the model's own names. With `spare_keys` it may hold more than the model does."""
    state, own = _respelled(state, model), model.state_dict()
    faults = {
        "missing": [key for key in own if key not in state and key.rpartition(".")[2] not in _OPTIONAL],
        "unexpected": [key for key in state if not (spare_keys or key in own or key.startswith("normalize."))],
        "of another shape": [
            f"{key} {tuple(state[key].shape)} for {tuple(own[key].shape)}"
            for key in own
            if key in state and state[key].shape != own[key].shape
        ],
    }
    if causes := [f"{kind}: {some(keys)}" for kind, keys in faults.items() if keys]:
        raise InputError(f"{path} does not fit the model. Keys {'; '.join(causes)}. {remedy}")
    if broken := [key for key, _ in model.named_parameters() if key in state and state[key].isnan().any()]:
        raise InputError(f"{path} holds NaN in {some(broken)}, as when training diverges. Give an earlier checkpoint.")
    return state


def read_checkpoint(path: Path, remedy: str = _REMEDY) -> dict[str, Tensor]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
        raise InputError(f"There is no checkpoint file {path}. Check --checkpoint.")
    try:
        if fault := _fault(path):
            raise InputError(f"{path} {fault}. {remedy}")
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(NUMPY_SCALARS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"Cannot read {path}: permission denied.") from None
    except Exception as error:  # a damaged file fails in many ways, according to where it ends
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds Python objects, which could run code when loaded. Save model.state_dict() alone."
            ) from None
        raise InputError(f"{path} is cut short, or is not a checkpoint. {remedy}") from None
    if isinstance(content, Mapping):
        content = next((content[key] for key in _WRAPPERS if isinstance(content.get(key), Mapping)), content)
        if content and all(isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items()):
            return dict(content)
    raise InputError(f"{path} holds no state dict, bare or under 'state_dict' or 'model'. Save model.state_dict().")


def _fault(path: Path) -> str | None:
    """What shows without loading the file."""
    if is_web_page(path):
        return "is a web page (HTML), not a checkpoint: its download was refused"
    with path.open("rb") as file:
        head = file.read(32)
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not a checkpoint: `git lfs pull` fetches what it stands for"
    if head.startswith(b"PK\x03\x04"):  # torch.save's format
        with zipfile.ZipFile(path) as zipped:
            content = sum(member.file_size for member in zipped.infolist())
        if content > (allowed := allowed_expansion(path.stat().st_size)):
            return f"expands to {content // MB:,} MB, and the limit for its size is {allowed // MB:,} MB"
    return None


def fingerprint(model: nn.Module) -> str:
    """SHA-256 of every parameter and buffer, whatever file they came from."""
    digest = hashlib.sha256()
    for name, values in (*model.named_parameters(), *model.named_buffers()):
        digest.update(f"{name} {values.dtype} {tuple(values.shape)}".encode())
        digest.update(values.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
