"""The error rates in Wang et al., ECCV 2024, and whether a run is the experiment that gave one."""

from dataclasses import dataclass

from datta_engine.comparison.runs import Run
from datta_engine.comparison.variants import EXECUTION, departures, preset
from datta_engine.record.protocol import ORDINARY, protocol_of
from datta_engine.spec.presets import TEST_CORRUPTIONS


@dataclass(frozen=True)
class Published:
    error: float
    table: int


_WEIGHTS = {
    ("cifar10-c", "robustbench/cifar10/Standard"): 0,
    ("cifar100-c", "robustbench/cifar100/Hendrycks2020AugMix_ResNeXt"): 1,
    ("imagenet-c", "torchvision:resnet50.IMAGENET1K_V1"): 2,
    ("imagenet-c", "robustbench/imagenet/Standard_R50"): 2,
}
"""Each with its place in the figures below."""
_SOURCE = (43.5, 46.5, 82.0)
_NON_IID = {
    "source": _SOURCE,
    "datta": (24.3, 31.6, 64.8),
    "datta-a": (90.5, 98.7, 95.4),
    "datta-b": (56.7, 98.6, 99.9),
    "datta-c": (24.4, 32.1, 67.7),
    "datta-d": (24.3, 31.8, 65.7),
}
_IID = {
    "source": _SOURCE,
    "lame": (57.7, 73.8, 93.4),
    "rotta": (21.5, 42.0, 69.3),
    "ttbn": (20.8, 36.3, 68.6),
    "cotta": (18.5, 35.0, 68.1),
    "rmt": (17.5, 33.9, 63.5),
    "tent": (18.7, 32.7, 65.3),
    "sar": (20.7, 32.5, 65.3),
    "eata": (18.2, 31.5, 60.4),
    "datta": (20.0, 31.2, 65.3),
}
_RESNET_18 = ("imagenet-c", "torchvision:resnet18.IMAGENET1K_V1")
_TABLE_6 = {"source": (85.4, 85.4), "datta": (72.0, 69.3)}
"""Non-i.i.d. and i.i.d. No run can match the rest of the table: the weights behind its CIFAR columns are not
published, and NOTE's authors train their network with its layers in place."""


def published(run: Run) -> Published | None:
    if not (_is_papers_stream(run) and _is_papers_method(run)):
        return None
    weights, iid = (run.config["dataset"], str(run.config.get("weights"))), run.config["order"] == "iid"
    if weights == _RESNET_18 and run.method in _TABLE_6:
        return Published(_TABLE_6[run.method][iid], 6)
    figures = (_IID if iid else _NON_IID).get(run.method)
    if figures is None or weights not in _WEIGHTS:
        return None
    return Published(figures[_WEIGHTS[weights]], 7 if iid or run.method == "source" else 8)


def _is_papers_stream(run: Run) -> bool:
    protocol, domains = protocol_of(run.config), run.summary.domains
    images, order = (50_000, ("sorted", None)) if protocol["dataset"] == "imagenet-c" else (10_000, ("dirichlet", 0.1))
    return (
        all(protocol[key] == value for key, value in ORDINARY.items())
        and (protocol["severity"], protocol["continual"]) == (5, False)
        and (protocol["order"], protocol["delta"]) in (order, ("iid", None))
        # Counted, since `all` of a partial copy is fewer. With a reset between domains, their order has no effect.
        and sorted((domain.name, domain.samples) for domain in domains)
        == sorted((name, images) for name in TEST_CORRUPTIONS)
    )


def _is_papers_method(run: Run) -> bool:
    # A baseline must be given its source images, whereas they would replace DA-TTA's published targets.
    free = {*EXECUTION} if run.spec.targets else {*EXECUTION, "source_data"}
    return (
        departures(run) <= free
        and run.config["batch_size"] == preset(run)["batch_size"]
        and run.config.get("mean") is None
        and not run.summary.steered
    )
