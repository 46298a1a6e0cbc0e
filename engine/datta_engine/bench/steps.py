"""Times one step of each backend and of the floor, in turns, and measures their memory."""

import copy
import gc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from time import perf_counter
from typing import TypeVar

import torch
from torch import Tensor, nn
from torchvision.models import resnet50

from datta_engine.core.devices import DTYPES, true_fp32
from datta_engine.core.notes import Notes
from datta_engine.core.progress import Progress
from datta_engine.fast.graphs import Graphs
from datta_engine.fast.layers import FrozenConv, dense
from datta_engine.methods import Method
from datta_engine.models.loading import Normalized
from datta_engine.models.resnet20 import resnet20
from datta_engine.models.resnext import ResNeXt29
from datta_engine.models.wrn import WideResNet28
from datta_engine.run.backends import Recipe, make_method
from datta_engine.spec.registry import METHODS
from datta_engine.spec.settings import MethodSettings

MODELS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "resnet-20": (resnet20, 32),
    "wrn-28-10": (WideResNet28, 32),
    "resnext-29": (ResNeXt29, 32),
    "resnet-50": (lambda: Normalized(resnet50(), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), 224),
}
"""Each architecture, with the side of its images. Speed does not depend on the weights, so none are fetched."""
_ROUNDS = 5
Result = TypeVar("Result")


@dataclass
class Cost:
    step_ms: float
    images_per_second: float
    peak_mb: float
    """Tensors at their most, from building the method through its first steps. Its copy of the weights is included."""
    startup_seconds: float
    """From the loaded model to the end of the first step."""


@dataclass
class StepResult:
    model: str
    batch_size: int
    precision: str
    reference: Cost
    fast: Cost
    floor_ms: float
    speedup: float
    times_floor: float
    memory_share: float


def bench_model(name: str, device: torch.device) -> nn.Module:
    """Random weights, with running statistics that fit them, so that activations have a trained model's range."""
    build, side = MODELS[name]
    torch.manual_seed(0)
    model = build().to(device).requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.fill_(0.5)
            layer.bias.fill_(0.25)
    model(torch.rand(8, 3, side, side, device=device))
    return model.eval()


def measure_steps(
    name: str, batch_size: int, settings: MethodSettings, device: torch.device, seconds: float, progress: Progress
) -> StepResult:
    model, side = bench_model(name, device), MODELS[name][1]
    images = torch.rand(batch_size, 3, side, side, device=device)

    def started(backend: str, steps: int) -> Method:
        chosen = settings.model_copy(update={"backend": backend} | ({"precision": "fp32"} if backend != "fast" else {}))
        method = make_method(Recipe.of(chosen, model), images, None, Notes())
        for _ in range(steps):
            method.step(images)
        return method

    task, methods, startup, peak = f"{name}, batch {batch_size}", {}, {}, {}
    for backend in "fast", "reference":
        progress(f"{task}: starting {backend}", 0, None)
        startup[backend] = _seconds(partial(started, backend, 1), 1, device)
        methods[backend], peak[backend] = _peak_bytes(partial(started, backend, 2), device)

    precision = methods["fast"].settings.precision
    work = {backend: partial(method.step, images) for backend, method in methods.items()}
    floor = _floor(model, images, DTYPES[precision], backward=METHODS[settings.method].trains)
    times = in_turns({**work, "floor": floor}, device, seconds, partial(progress, f"{task}: timing"))
    reference, fast = (
        Cost(1000 * times[backend], batch_size / times[backend], peak[backend] / 1e6, startup[backend])
        for backend in ("reference", "fast")
    )
    ratios = times["reference"] / times["fast"], times["fast"] / times["floor"], peak["fast"] / peak["reference"]
    return StepResult(name, batch_size, precision, reference, fast, 1000 * times["floor"], *ratios)


def _floor(model: nn.Module, images: Tensor, dtype: torch.dtype, backward: bool) -> Callable[[], object]:
    """Every convolution, forward and if the method trains back to its input, and nothing else."""
    calls: list[tuple[FrozenConv, Tensor, Tensor]] = []

    def note(conv: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        assert isinstance(conv, nn.Conv2d)
        calls.append((FrozenConv(conv, dtype), dense(inputs[0], dtype), dense(output, dtype)))

    observed = copy.deepcopy(model)
    for layer in observed.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(note)
    observed(images)

    def convolve(_: Tensor) -> None:
        with true_fp32():
            for conv, x, _ in calls:
                conv.apply_to(x)
            for conv, x, y in calls[:0:-1] if backward else ():  # no gradient goes back to the images
                conv.back_to(x.shape, y)

    return partial(Graphs(images.is_cuda).run, convolve, images[:1, :, :1, :1])


def _seconds(work: Callable[[], object], repeats: int, device: torch.device) -> float:
    began = perf_counter()
    for _ in range(repeats):
        work()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return (perf_counter() - began) / repeats


def in_turns(
    work: dict[str, Callable[[], object]], device: torch.device, seconds: float, progress: Callable[[int, int], None]
) -> dict[str, float]:
    """The median time of each. They take turns, so that a machine whose speed drifts affects all alike."""
    repeats = {}
    for name, step in work.items():
        _seconds(step, 2 if device.type == "cuda" else 1, device)
        repeats[name] = max(round(seconds / _ROUNDS / _seconds(step, 1, device)), 1)
    rounds = []
    for done in range(_ROUNDS):
        progress(done, _ROUNDS)
        rounds.append({name: _seconds(step, repeats[name], device) for name, step in work.items()})
    return {name: median(times[name] for times in rounds) for name in work}


def _peak_bytes(work: Callable[[], Result], device: torch.device) -> tuple[Result, int]:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        return work(), torch.cuda.max_memory_allocated(device) - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = work()
    assert profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return result, int(torch.tensor([size for _, size in changes]).cumsum(0).max())
