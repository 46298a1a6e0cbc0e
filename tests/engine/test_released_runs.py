"""Runs that the first release stopped go on as that release would have gone on.

tests/format-1/freeze_methods.py lists what the archive holds.
"""

import json
import tarfile
from pathlib import Path

import pytest
import torch

from datta_engine.record.events import Batch
from datta_engine.run.session import Session
from datta_engine.spec.config import resolve
from helpers import cli

ARCHIVE = Path(__file__).parents[1] / "format-1/methods.tar.xz"
with tarfile.open(ARCHIVE) as tar:
    CASES = [Path(name).stem for name in tar.getnames() if name.startswith("whole/")]


@pytest.fixture(autouse=True)
def stored(isolated):
    """Unpack the archive, and point its settings at the new place."""
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(filter="data")
    for path in [*Path().glob("s*/*/*.json"), *Path().glob("clashing/*.json")]:
        path.write_text(path.read_text().replace("/tmp/format-1", str(Path.cwd())))


def recorded(path):
    return [event for event in map(json.loads, Path(path).read_text().splitlines()) if event["type"] == "batch"]


def differences(case):
    """Resume a case. Returns the (batch, field) pairs in which its record differs from the release's unbroken run."""
    events = Session.resuming(Path("stopped", case)).events()
    computed = [event.index for event in events if isinstance(event, Batch)]
    assert computed == list(range(14 if case == "filter" else 4, 20))
    pairs = zip(recorded(f"stopped/{case}/events.jsonl"), recorded(f"whole/{case}.jsonl"), strict=True)
    return [
        (released["index"], field)
        for ours, released in pairs
        for field, value in released.items()
        if ours.get(field) != pytest.approx(value, rel=2e-4, abs=2e-5)
    ]


@pytest.mark.parametrize("case", CASES)
def test_a_stopped_run_goes_on_as_it_began(case):
    assert differences(case) == []


def spoil(node, attribute):
    """Replace a piece of state in a format-1 checkpoint by the mark for a constant, which keeps the fresh value."""
    if isinstance(node, dict) and attribute in node:
        node[attribute] = ["constant", node[attribute][1]]
    elif isinstance(node, dict | list | tuple):
        for part in node.values() if isinstance(node, dict) else node:
            spoil(part, attribute)


@pytest.mark.parametrize(("case", "attribute"), [("tent", "_optimizer"), ("cotta", "rng"), ("fast-tent", "state")])
def test_the_comparison_notices_lost_state(case, attribute):
    saved = torch.load(f"stopped/{case}/checkpoint.pt")
    spoil(saved["state"], attribute)
    torch.save(saved, f"stopped/{case}/checkpoint.pt")
    assert differences(case)


def test_every_preset_resolves_as_it_did():
    for flags, released in json.loads(Path("presets.json").read_text()):
        assert resolve(flags).model_dump(mode="json").items() >= released.items(), flags


def test_a_finished_sweep_has_nothing_left_to_do():
    assert "2 done, 0 to do" in cli("sweep", "sweep.toml", "--out", "sweep").output
