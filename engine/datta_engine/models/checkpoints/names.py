"""Spells the keys of a file and of a model in one way, so that they can be compared."""

import re
from collections.abc import Mapping

Name = tuple[str, ...]
"""A key, split at its dots."""

_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module"}
"""DataParallel, AveragedModel, torch.compile, FSDP, activation checkpointing and Fabric add these, at any depth."""
_OLD_SPELLINGS = {
    r"(denselayer\d+\.(?:norm|conv))\.([12])\.": r"\1\2.",  # torchvision's published DenseNets
    r"\bmlp\.linear_1\.": "mlp.0.",  # torchvision's published ViTs
    r"\bmlp\.linear_2\.": "mlp.3.",
    r"\bweight_g$": "parametrizations.weight.original0",
    r"\bweight_v$": "parametrizations.weight.original1",
}


def plain_name(key: str, renames: Mapping[str, str]) -> Name:
    """`renames` gives other spellings of single parts, such as `linear` for `fc`."""
    for old, new in _OLD_SPELLINGS.items():
        key = re.sub(old, new, key)
    *layers, leaf = key.split(".")
    return (*(renames.get(part, part) for part in layers if part not in _WRAPPERS), leaf)


def shared_length(first: Name, second: Name) -> int:
    """Return how many leading parts are the same."""
    pairs = list(zip(first, second, strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))
