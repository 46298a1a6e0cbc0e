"""Whether the scores of two runs can be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

_PROTOCOL = (
    *("dataset", "generated", "subset", "domains", "severity", "samples", "image_size"),
    *("order", "delta", "seed", "continual", "batch_size"),
)


def protocol_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """What differs between the runs' config.json apart from the method, as phrases such as `severity 5 vs 3`."""
    differences = []
    for key in (*_PROTOCOL, "fingerprint"):
        values = [config.get(key) for config in configs]
        if all(value == values[0] for value in values):
            continue
        if key == "fingerprint":
            key, values = "weights", [f"{c.get('weights')} ({str(c.get('fingerprint'))[:8]})" for c in configs]
        elif key == "delta" and all(config.get("order") != "dirichlet" for config in configs):
            continue
        differences.append(f"{key.replace('_', '-')} {' vs '.join(map(_plain, values))}")
    return differences


def _plain(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "all" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
