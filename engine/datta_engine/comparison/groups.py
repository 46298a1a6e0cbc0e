"""Sorts runs by their protocol."""

from collections.abc import Sequence

from datta_engine.comparison.digests import code_digest, data_digest, drawn_digest, fill_in
from datta_engine.comparison.protocol import Protocol, digest_of, key_of, protocol_of
from datta_engine.comparison.runs import Run
from datta_engine.comparison.settings import preset
from datta_engine.record.directory import MODEL_IMPORTS
from datta_engine.spec.identity import default_settings
from datta_engine.spec.presets import PRESETS


def group(runs: Sequence[Run]) -> list[tuple[Protocol, list[Run]]]:
    """Return each protocol with its runs, of all seeds."""
    protocols = {run: _as_run(run) for run in runs}
    _unify_models(protocols)
    _identify_data(protocols)
    _share_batch_sizes(protocols)
    groups: dict[str, tuple[Protocol, list[Run]]] = {}
    for run, protocol in protocols.items():
        groups.setdefault(key_of(protocol), (protocol, []))[1].append(run)
    return sorted(groups.values(), key=lambda entry: _place(entry[0]))


def _as_run(run: Run) -> Protocol:
    """Return the protocol with the domains and the images that the run met. Two copies of a set may differ in size."""
    protocol, domains = protocol_of(run.config), run.summary.domains
    del protocol["seed"]
    names, sizes = [domain.name for domain in domains], [domain.samples for domain in domains]
    if protocol["dataset"] == "input":
        protocol["samples"] = None  # it may have ended sooner
    if protocol["samples"] is None and len(set(sizes)) == 1:
        protocol["samples"] = sizes[0]
    elif protocol["samples"] is None and protocol["schedule"] == "abrupt":  # elsewhere the seed may draw the lengths
        protocol["samples"] = sizes
    if run.from_adapt:  # there, `continual` only switches on the method's own detector
        protocol["continual"] = True
    return protocol | {
        "domains": protocol["domains"] or names,
        "stream": names,
        "model_code": code_digest(run, "model"),
    }


def _unify_models(protocols: dict[Run, Protocol]) -> None:
    """Give two names of one model, such as `resnet-50` and `torchvision:resnet50`, the same name."""
    imports = fill_in({run: run.digests.get(MODEL_IMPORTS) for run in protocols}, lambda run: code_digest(run, "model"))
    first: dict[str, str] = {}
    for run, protocol in protocols.items():
        protocol["model_imports"] = imports[run]
        if not protocol["model_code"] and not run.from_adapt:
            protocol["model"] = first.setdefault(f"{protocol['weights']} {protocol['fingerprint']}", protocol["model"])


def _identify_data(protocols: dict[Run, Protocol]) -> None:
    """Put the digest of the data's content in place of that of its path, where the content is known."""
    digests = fill_in({run: data_digest(run) for run in protocols}, lambda run: key_of(protocols[run], ["batch_size"]))
    drawn: dict[tuple[str, int], dict[Run, str]] = {}
    for run, protocol in protocols.items():
        known = digests[run]
        if run.from_adapt or (known and protocol["dataset"] == "input"):  # the labels come apart from the images
            known = digest_of([known, run.history.items])
        protocol["data_digest"] = known or protocol["data_digest"]
        if digest := drawn_digest(run):
            drawn.setdefault((key_of(protocol, ["batch_size"]), run.seed), {})[run] = digest
    for same_seed in drawn.values():
        if len(set(same_seed.values())) > 1:  # one seed always draws the same images, so the data has changed
            for run, digest in same_seed.items():
                protocols[run]["data_digest"] = digest


def _share_batch_sizes(protocols: dict[Run, Protocol]) -> None:
    """Let a method at its own published batch size join the table of the data set's usual size."""
    own = {run for run in protocols if run.config["batch_size"] == preset(run)["batch_size"] != _usual_batch(run)}
    others = {key_of(protocol) for run, protocol in protocols.items() if run not in own}
    for run in own:
        if key_of(protocols[run]) not in others and not run.from_adapt:  # else other methods were given this size too
            protocols[run]["batch_size"] = _usual_batch(run)


def _usual_batch(run: Run) -> int:
    values = PRESETS[run.config["dataset"]].values if run.config["dataset"] in PRESETS else {}
    return values.get("batch_size", default_settings()["batch_size"])


def _place(protocol: Protocol) -> tuple[object, ...]:
    """Sort from the most correlated stream to the least, within a data set and a setting."""
    stream = protocol["order"] == "iid", protocol["delta"] or 0
    return protocol["dataset"], protocol["continual"], *stream, protocol["rounds"], protocol["batch_size"]
