"""Sorts runs into the protocols under which their scores can stand side by side."""

import json
from collections.abc import Sequence

from datta_engine.comparison.runs import Run
from datta_engine.comparison.variants import preset
from datta_engine.record.protocol import Protocol, protocol_of


def key_of(protocol: Protocol, without: Sequence[str] = ()) -> str:
    kept = {key: value for key, value in protocol.items() if key not in ("weights", *without)}
    return json.dumps(kept, sort_keys=True)


def group(runs: Sequence[Run]) -> list[tuple[Protocol, list[Run]]]:
    """Seeds are pooled, and a method's own published batch size counts as the data set's usual one."""
    protocols = {run: _as_run(run) for run in runs}
    own = [run for run in runs if run.config["batch_size"] == preset(run)["batch_size"] != _usual_batch(run)]
    others = {key_of(protocols[run]) for run in set(runs) - set(own)}
    for run in own:
        if key_of(protocols[run]) not in others:  # else other methods were given this size too
            protocols[run]["batch_size"] = _usual_batch(run)
    groups: dict[str, tuple[Protocol, list[Run]]] = {}
    for run, protocol in protocols.items():
        groups.setdefault(key_of(protocol), (protocol, []))[1].append(run)
    return sorted(groups.values(), key=lambda entry: _place(entry[0]))


def _usual_batch(run: Run) -> int:
    return preset(run, "source")["batch_size"]


def _as_run(run: Run) -> Protocol:
    """With the domains and the number of images that the run met: two copies of a data set may differ in size."""
    protocol, domains = protocol_of(run.config), run.summary.domains
    del protocol["seed"]
    names, sizes = [domain.name for domain in domains], [domain.samples for domain in domains]
    if protocol["samples"] is None and len(set(sizes)) == 1:
        protocol["samples"] = sizes[0]
    elif protocol["samples"] is None and protocol["schedule"] == "abrupt":  # elsewhere the seed may draw the lengths
        protocol["samples"] = sizes
    return protocol | {"domains": protocol["domains"] or names, "stream": names}


def _place(protocol: Protocol) -> tuple[object, ...]:
    """From the most correlated stream to the least, within a data set and a setting."""
    stream = protocol["order"] == "iid", protocol["delta"] or 0
    return protocol["dataset"], protocol["continual"], *stream, protocol["rounds"], protocol["batch_size"]
