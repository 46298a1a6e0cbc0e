"""Decides whether the tensors that a model does not use can be left out, or belong to another architecture."""

import re
from collections.abc import Iterable

from datta_engine.models.checkpoints.matching import Matcher, WeightSet
from datta_engine.models.checkpoints.names import Name, shared_length

_TRAINING_STATE = re.compile(r"optim|(^|[._])opt([._]|$)|schedul|scaler|rng|random|^loops\.|^callbacks\.", re.I)
_LEARNED = {"weight", "bias", "running_mean", "running_var", "gamma", "beta", "gamma_1", "gamma_2", "lora_A", "lora_B"}
_TRAINING_ONLY = re.compile(r"aux|loss|criterion|teacher|ema(?![a-z])", re.I)


def unused(matcher: Matcher, sets: list[WeightSet]) -> list[str]:
    """Return the file's keys that are in none of the sets, apart from the state of optimizers and the like."""
    used = {key for weights in sets for name in weights.found.values() for key in matcher.stored[name].keys}
    keys = [key for key, stored in matcher.stored.items() if stored.keys == (key,) and key not in used]

    def own_part(name: Name) -> str:
        return ".".join(name[max(shared_length(name, weights.prefix) for weights in sets) :])

    return [key for key in keys if not _TRAINING_STATE.search(own_part(matcher.stored_names[key]))]


def other_layers(matcher: Matcher, weights: WeightSet, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that are layers in the middle of the network.

    A ResNet-34 has every tensor of a ResNet-18, and `layer1.2` as well. Without those layers the rest are worthless.
    Layers beside the network, such as a projection head, do not count.
    """
    depth = len(weights.prefix)
    taken = [matcher.stored_names[key] for key in weights.found.values()]
    children = {name[depth] for name in taken if name[:depth] == weights.prefix}
    series = {_without_number(child) for child in children if child[-1:].isdigit()}

    def inside(name: Name) -> bool:
        rest = name[depth:]
        if name[:depth] != weights.prefix or len(rest) < 2 or _TRAINING_ONLY.search(".".join(rest)):
            return False
        next_in_series = rest[0][-1:].isdigit() and _without_number(rest[0]) in series
        return rest[-1] in _LEARNED and (rest[0] in children or next_in_series)

    return [key for key in keys if inside(matcher.stored_names[key])]


def _without_number(part: str) -> str:
    return part.rstrip("0123456789")
