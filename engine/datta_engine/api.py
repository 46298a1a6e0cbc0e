"""The public way to adapt a model from Python."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from datta_engine.core.devices import check_precision, device_of
from datta_engine.core.errors import InputError
from datta_engine.methods import Method
from datta_engine.methods.loading import method_class
from datta_engine.nn.context import Context, SourceData
from datta_engine.nn.targets import measure_targets, read_targets
from datta_engine.run.backends import make_method, make_reference
from datta_engine.spec.presets import preset_values
from datta_engine.spec.registry import is_datta
from datta_engine.spec.settings import MethodSettings, validate
from datta_engine.stages.pipeline import Pipeline


class Adapter:
    """A classifier that adapts to each batch it is called on. `adapt` makes one."""

    def __init__(self, make: Callable[[Tensor], Method], device: torch.device) -> None:
        self._make, self._device = make, device
        self._pipeline: Pipeline | None = None

    def __call__(self, images: Tensor) -> Tensor:
        """Return the batch's logits, as predicted before the update that it then causes."""
        if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim < 2 or not len(images):
            raise InputError("Call the adapter on a non-empty batch of float images, as you would call the model.")
        on_gpu = self._device.type == "cuda"  # kernels and graphs go to the current GPU, which need not be the model's
        with torch.inference_mode(False), torch.cuda.device(self._device) if on_gpu else nullcontext():
            images = images.detach().to(self._device, torch.float32, copy=True)
            self._pipeline = self._pipeline or Pipeline(self._make(images))  # the fast backend needs their shape
            return self._pipeline.step(images).logits.clone()

    def reset(self) -> None:
        """Return to the state before the first batch."""
        if self._pipeline:
            with torch.inference_mode(False):
                self._pipeline.reset()
            self._pipeline = Pipeline(self._pipeline.method)


def adapt(
    model: nn.Module,
    method: str | type[Method] = "datta",
    *,
    continual: bool = False,
    source_stats: str | os.PathLike[str] | None = None,
    source_data: Tensor | Iterable[Any] | None = None,
    **settings: Any,
) -> Adapter:
    """Wrap a copy of a BatchNorm `model` in a test-time adaptation method. `model` is left untouched.

    Args:
        model: A classifier that returns logits. The adapter runs on the device that it is on.
        method: What `--method` takes, such as `datta` or `tent`, or a subclass of `Method`.
        continual: Let DA-TTA reset itself when its loss shows a new domain.
        source_stats: A JSON file of DA-TTA's targets. If neither this nor `source_data` is given, or this is
            `"bn"`, they are derived from the model's BatchNorm layers.
        source_data: Clean images, for the targets or a method that needs them: one tensor, or batches as a
            `DataLoader` yields them.
        **settings: Those of the method, named as the flags are, such as `lr`, `detector` and `label_filter`. The
            defaults are the published ones for CIFAR-10-C.

    Raises:
        InputError: A setting, the targets or the model cannot be used.
    """
    own = method if isinstance(method, type) else None
    name = "source" if own else validate(MethodSettings, {"method": method}).method
    preset = {k: v for k, v in preset_values("cifar10-c", name, False).items() if k in MethodSettings.model_fields}
    stats = None if source_stats is None else os.fspath(source_stats)
    chosen = validate(
        MethodSettings, preset | settings | {"method": name, "continual": continual, "source_stats": stats}
    )
    if stats and source_data is not None and is_datta(name):
        raise InputError("source_data and source_stats both give the source targets: keep one.")
    if chosen.detector == "oracle":
        raise InputError("The oracle detector needs a stream's true boundaries. Call the adapter's reset() at yours.")
    if own and (not issubclass(own, Method) or own.__abstractmethods__ or chosen.backend == "fast"):
        raise InputError(f"{own.__name__} must be a subclass of Method that defines adapt, on the reference backend.")
    kind = own or method_class(name)

    with torch.inference_mode(False):
        network = copy.deepcopy(model).float().eval()
        device = device_of(network)
        check_precision(chosen.precision, device)
        need, targets = kind.needs(chosen), None
        context = Context(_in_memory(source_data, need, kind.__name__, device) if need else None)
        if is_datta(name) and source_data is not None:
            targets = measure_targets(network, (batch[0].to(device, torch.float32) for batch in _batches(source_data)))
        elif is_datta(name) and chosen.source_stats not in (None, "bn"):
            targets = read_targets(Path(str(chosen.source_stats)))
        if chosen.backend == "fast":
            return Adapter(lambda images: make_method(network, chosen, targets, images, 0, warnings.warn), device)
        reference = make_reference(kind, network, chosen, targets, context)  # `auto` too: the length is unknown
        return Adapter(lambda images: reference, device)


def _batches(source_data: Tensor | Iterable[Any]) -> Iterator[Sequence[Tensor]]:
    """Each with its images first, and any labels second."""
    batches = source_data.split(64) if isinstance(source_data, Tensor) else source_data
    return ([batch] if isinstance(batch, Tensor) else batch for batch in batches)


def _in_memory(given: Tensor | Iterable[Any] | None, need: str, name: str, device: torch.device) -> SourceData:
    batches, labelled = [] if given is None else list(_batches(given)), need == "labelled images"
    if not batches or any(len(batch) <= labelled or batch[0].ndim < 2 for batch in batches):
        form = "batches of (images, labels), as a DataLoader yields them" if labelled else "a tensor, or batches"
        raise InputError(f"{name} needs clean {need} from the source domain. Give source_data {form}.")
    images = torch.cat([batch[0].detach().cpu() for batch in batches])
    labels = torch.cat([batch[1].cpu().long() for batch in batches]) if labelled else None
    return SourceData(len(images), lambda indices: images[indices].to(device, torch.float32), labels)
