"""Whether the scores of two runs can be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

Protocol = dict[str, Any]

_KEYS = (
    *("dataset", "generated", "subset", "domains", "severity", "samples", "image_size", "labels"),
    *("order", "delta", "schedule", "rounds", "seed", "continual", "batch_size", "weights", "fingerprint"),
)
ORDINARY = {
    **{"generated": False, "subset": "all", "image_size": None, "labels": True, "data_dir": None},
    **{"schedule": "abrupt", "rounds": 1, "clean_data": False},
}
"""What goes without saying, and what a record that lacks the key means."""


def protocol_of(config: Mapping[str, Any]) -> Protocol:
    """What a run's config.json says of the stream and the weights. A setting that had no effect is None."""
    protocol = {key: ORDINARY.get(key) if config.get(key) is None else config[key] for key in _KEYS}
    if protocol["order"] != "dirichlet":
        protocol["delta"] = None
    # Paths differ between machines, but a user's folder has no other name.
    folder = config.get("data_dir") if protocol["dataset"] == "folder" else None
    return protocol | {"clean_data": bool(config.get("clean_data")), "data_dir": folder}


def differing(protocols: Sequence[Protocol]) -> list[str]:
    """The keys on which the protocols disagree. Weights go by their content, whatever they are called."""
    keys = []
    for key in protocols[0] if protocols else ():
        values = [protocol[key] for protocol in protocols if key != "delta" or protocol[key] is not None]
        if key != "weights" and any(value != values[0] for value in values):
            keys.append(key)
    # The stream, which is the domains as they were met, follows from the other keys, and is long.
    return [key for key in keys if key != "stream"] or keys


def spell(protocol: Protocol, key: str) -> tuple[str, str]:
    """A key's name and value, as the user reads them."""
    if key == "fingerprint":
        return "weights", f"{protocol['weights']} ({str(protocol[key])[:8]})"
    return key.replace("_", "-"), plain(protocol[key])


def name_differences(protocols: Sequence[Protocol]) -> list[str]:
    """Phrases such as `severity 5 vs 3`."""
    phrases = []
    for key in differing(protocols):
        spelled = [spell(protocol, key) for protocol in protocols if key != "delta" or protocol[key] is not None]
        phrases.append(f"{spelled[0][0]} {' vs '.join(dict.fromkeys(value for _, value in spelled))}")
    return phrases


def protocol_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """What differs between the runs' config.json apart from the method."""
    return name_differences([protocol_of(config) for config in configs])


def plain(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "all" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def assignments(values: Mapping[str, object]) -> str:
    """Return settings as in `lr=0.001, short-window=2`."""
    return ", ".join(f"{name.replace('_', '-')}={plain(value)}" for name, value in values.items())
