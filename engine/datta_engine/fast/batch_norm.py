"""`F.batch_norm` on the kernels, with gradients for the layer's own scale and shift.

It differs from the fused step's layer in sharing no tables between calls, so a method may run several passes before it
goes back through them.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from datta_engine.core.errors import InputError
from datta_engine.fast.cpu import CpuKernels
from datta_engine.fast.layers import dense, empty_like


class NormCall(NamedTuple):
    """One call of `F.batch_norm`, with its statistics taken, and the sum and ReLU that have joined it."""

    kernels: CpuKernels
    x: Tensor
    weight: Tensor | None
    bias: Tensor | None
    vectors: Tensor
    """See batch_norm.c."""
    follows_batch: bool
    residual: Tensor | None = None
    relu: bool = False

    def output(self, into: Tensor | None = None) -> Tensor:
        """Return the output, with its place in the graph. Unless there is a ReLU, `write` has yet to fill it."""
        return _Normalize.apply(self.x, self.weight, self.bias, self.residual, into, self)

    def write(self, y: Tensor, active: Tensor | None = None) -> None:
        tensors = self.x, self.vectors, self.residual, y, active
        self.kernels.call("forward", 0, *tensors, relu=self.relu, residual=self.residual is not None)


def fits_kernels(x: Tensor) -> bool:
    kind = type(x) is Tensor and x.is_cpu and x.dtype in (torch.float32, torch.bfloat16)
    return kind and x.is_contiguous(memory_format=torch.channels_last)


def _is_vector(vector: Tensor, channels: int) -> bool:
    plain = type(vector) in (Tensor, nn.Parameter) and vector.is_cpu and vector.dtype == torch.float32
    return plain and vector.shape == (channels,) and vector.is_contiguous()


def _floats(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def norm_call(
    kernels: CpuKernels,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> NormCall | None:
    """Take the arguments of `F.batch_norm`. Return None for a call that PyTorch's form must do, or refuse."""
    if not fits_kernels(x):
        return None
    images, channels, height, width = x.shape
    count, stored = images * height * width, [vector for vector in (running_mean, running_var) if vector is not None]
    if not all(vector is None or _is_vector(vector, channels) for vector in (*stored, weight, bias)):
        return None
    if count == 1 or not (len(stored) == 2 or (training and not stored)) or any(v.requires_grad for v in stored):
        return None
    vectors, fixed = _floats(5, channels), (None, None) if training else stored
    kernels.call("prepare", eps, x, *fixed, weight, bias, vectors, _floats(2, images, channels))
    if training and stored:  # through `data`, since PyTorch's form may have saved them for its backward pass
        stored[0].data.lerp_(vectors[2], momentum)
        stored[1].data.lerp_(vectors[4] * (count / (count - 1)), momentum)
    return NormCall(kernels, x, weight, bias, vectors, training)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        x, _, _, residual, into, call = inputs
        y, active = empty_like(x) if into is None else into, None
        if into is not None:
            ctx.mark_dirty(into)
        if call.relu:
            active = None if residual is None else empty_like(x, torch.uint8)
            call.write(y, active)
        ctx.save_for_backward(x, active)
        ctx.set_materialize_grads(False)
        ctx.rest = call.kernels, call.vectors, call.follows_batch, call.relu, residual is not None
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        if grad is None:  # an operation in place has taken over this output
            return (None,) * 6
        if torch.is_grad_enabled():
            raise InputError("The fast backend has no second derivatives (create_graph=True). Use --backend reference.")
        (x, active), (kernels, vectors, follows_batch, relu, has_residual) = ctx.saved_tensors, ctx.rest
        wanted, (images, channels) = ctx.needs_input_grad, x.shape[:2]
        grad_x, grad_residual = (empty_like(x) if needed else None for needed in (wanted[0], has_residual))
        by_weight, by_bias = _floats(channels), _floats(channels)
        given, results = (x, vectors, active, dense(grad, x.dtype)), (grad_x, grad_residual, by_weight, by_bias)
        tables = _floats(2, images, channels)
        kernels.call("backward", follows_batch, *given, *results, tables, relu=relu, residual=has_residual)
        gradients = grad_x, by_weight, by_bias, grad_residual, None, None
        return tuple(gradient if needed else None for gradient, needed in zip(gradients, wanted, strict=True))
