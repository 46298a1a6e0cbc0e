"""The fast backend for a method that has no fused step: its own code, on a model whose activations are channels-last.

Convolutions then skip a change of layout on the way in and on the way out, in both passes.
"""

import torch
from torch import Tensor, nn

from datta_engine.core.devices import true_fp32
from datta_engine.core.errors import describe
from datta_engine.fast.kernels import Unsupported
from datta_engine.nn.layers import clone
from datta_engine.nn.network import Network


@torch.no_grad()
def channels_last(network: Network, example: Tensor) -> nn.Module:
    """Return a copy of the model in that layout, proven on a made-up batch like `example`. Raises `Unsupported`."""
    model = clone(network.module)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):  # a convolution's output takes the layout of its weights
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    probe = torch.rand(2, *example.shape[1:], generator=torch.Generator().manual_seed(0)).to(example.device)
    with true_fp32():
        expected = network(probe.clone())
        try:
            logits = network.view_of(model)(probe)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # usually a `view` that assumes the other layout
            raise Unsupported(f"the model does not run channels-last ({describe(error)[:120]})") from None
    if not (logits - expected).norm() <= 1e-2 * expected.norm():
        raise Unsupported("the model's logits change when it runs channels-last")
    return model
