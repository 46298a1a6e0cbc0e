"""Decides `--backend auto` and `--precision auto`, and builds the method."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from datta_engine.core.errors import InputError
from datta_engine.fast.build import build_fast
from datta_engine.fast.kernels import Unsupported
from datta_engine.fast.methods import FAST_METHODS
from datta_engine.methods import Method
from datta_engine.methods.loading import method_class
from datta_engine.nn.context import Context
from datta_engine.nn.targets import Targets
from datta_engine.spec.settings import MethodSettings

_BREAK_EVEN = {"cpu": 2e9, "cuda": 2e10}
"""How many activations must pass through the normalization layers before the fast backend's start-up is repaid.

The rule reads no clock and no cache, so that an experiment gets the same backend, and results, every time.
"""


def make_method(
    model: nn.Module,
    settings: MethodSettings,
    targets: Targets | None,
    example: Tensor,
    images: int,
    notify: Callable[[str], None],
    context: Context | None = None,
) -> Method:
    """The method for a stream of this many `images`, in batches like `example`. Its settings have no `auto` left."""
    device, asked = example.device, settings.backend == "fast"
    context, may = context or Context(), settings.backend == "auto" and settings.method in FAST_METHODS
    if asked or (may and images * _activations(model, example) >= _BREAK_EVEN.get(device.type, torch.inf)):
        context.progress("Compiling the fast backend's kernels, which are cached for later runs", 0, None)
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        fast = _decided(settings, "fast", "bf16" if has_bf16 else "fp32")
        try:
            method = build_fast(model, fast, targets, example, notify)
        except Unsupported as reason:
            if asked:
                raise InputError(f"The fast backend cannot run, because {reason}. Use --backend reference.") from None
            notify(f"The slower reference backend runs. The fast one cannot, because {reason}.")
        else:
            if device.type == "cuda" and not has_bf16 and settings.precision == "auto":
                notify("This GPU has no fast bf16, so the fast backend runs in fp32.")
            return method
    return make_reference(method_class(settings.method), model, settings, targets, context)


def make_reference(
    kind: type[Method], model: nn.Module, settings: MethodSettings, targets: Targets | None, context: Context
) -> Method:
    return kind(model, _decided(settings, "reference", "fp32"), targets, context=context)


def _decided(settings: MethodSettings, backend: str, precision: str) -> MethodSettings:
    precision = precision if settings.precision == "auto" else settings.precision
    return settings.model_copy(update={"backend": backend, "precision": precision})


@torch.no_grad()
def _activations(model: nn.Module, example: Tensor) -> int:
    """How many values one image sends through the BatchNorm2d layers."""
    sizes: list[int] = []
    layers = (layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d))
    hooks = [layer.register_forward_pre_hook(lambda _, x: sizes.append(x[0][0].numel())) for layer in layers]
    model(example[:2])
    for hook in hooks:
        hook.remove()
    return sum(sizes)
