"""The passes described in kernels.py, in Triton.

One program walks one image's positions for a block of channels. It needs no atomics and no second stage, so its sums
are the same from run to run.
"""

import triton
import triton.language as tl

from datta_engine.fast.kernels import Backward, Forward

_ENOUGH_PROGRAMS = 512


@triton.jit  # type: ignore[untyped-decorator]
def _forward(
    x: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    relu: tl.constexpr,
    residual: tl.tensor,
    y: tl.tensor,
    active: tl.tensor,
    mean: tl.tensor,
    var: tl.tensor,
    stride: tl.tensor,
    positions: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    c, n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    real = c < channels
    image = n * positions * channels
    a, b = tl.load(scale + c, real)[None, :], tl.load(shift + c, real)[None, :]
    first = tl.load(x + image + c, real).to(tl.float32)
    sums, squares = tl.zeros((ROWS, BLOCK), tl.float32), tl.zeros((ROWS, BLOCK), tl.float32)
    for row in range(0, positions, ROWS):
        p = row + tl.arange(0, ROWS)
        inside, at = (p < positions)[:, None] & real[None, :], p[:, None] * channels + c[None, :]
        value = tl.load(x + image + at, inside).to(tl.float32)
        if mean is not None:
            lifted = tl.where(inside, value - first[None, :], 0.0)
            sums += lifted
            squares += lifted * lifted
        if y is not None:
            out = a * value + b
            if residual is not None:
                out += tl.load(residual + image + at, inside).to(tl.float32)
            if active is not None:
                tl.store(active + image + at, (out > 0).to(tl.uint8), inside)
            if relu:
                out = tl.where(out < 0, 0.0, out)  # NaN passes, as in PyTorch
            tl.store(y + image + at, out.to(y.dtype.element_ty), inside)
    if mean is not None:
        lift = tl.sum(sums, 0) / positions
        spread = tl.sum(squares, 0) / positions - lift * lift
        tl.store(mean + n * stride + c, first + lift, real)
        tl.store(var + n * stride + c, tl.where(spread < 0, 0.0, spread), real)


@triton.jit  # type: ignore[untyped-decorator]
def _backward(
    x: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    centre: tl.tensor,
    relu: tl.constexpr,
    active: tl.tensor,
    grad: tl.tensor,
    more_grad: tl.tensor,
    offset: tl.tensor,
    slope: tl.tensor,
    grad_x: tl.tensor,
    grad_residual: tl.tensor,
    total: tl.tensor,
    moment: tl.tensor,
    stride: tl.tensor,
    positions: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    c, n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    real = c < channels
    image = n * positions * channels
    a, b = tl.load(scale + c, real)[None, :], tl.load(shift + c, real)[None, :]
    middle = tl.load(centre + c, real)[None, :]
    u, v = tl.load(offset + n * stride + c, real)[None, :], tl.load(slope + n * stride + c, real)[None, :]
    sums, weighted = tl.zeros((ROWS, BLOCK), tl.float32), tl.zeros((ROWS, BLOCK), tl.float32)
    for row in range(0, positions, ROWS):
        p = row + tl.arange(0, ROWS)
        inside, at = (p < positions)[:, None] & real[None, :], p[:, None] * channels + c[None, :]
        value = tl.load(x + image + at, inside, 0.0).to(tl.float32)
        g = tl.load(grad + image + at, inside, 0.0).to(tl.float32)
        if more_grad is not None:
            g += tl.load(more_grad + image + at, inside, 0.0).to(tl.float32)
        if active is not None:
            g = tl.where(tl.load(active + image + at, inside) != 0, g, 0.0)
        elif relu:
            g = tl.where(a * value + b > 0, g, 0.0)
        if total is not None:
            sums += g
            weighted += g * (value - middle)
        if grad_residual is not None:
            tl.store(grad_residual + image + at, g.to(x.dtype.element_ty), inside)
        if grad_x is not None:
            tl.store(grad_x + image + at, (a * g + u + v * value).to(x.dtype.element_ty), inside)
    if total is not None:
        tl.store(total + n * stride + c, tl.sum(sums, 0), real)
        tl.store(moment + n * stride + c, tl.sum(weighted, 0), real)


def tiling(images: int, channels: int, positions: int) -> tuple[int, int, int]:
    """Rows and channels of a tile, and warps. Wide blocks read whole cache lines; narrow ones fill the GPU."""
    block = next((b for b in (64, 32) if images * channels >= b * _ENOUGH_PROGRAMS), 16)
    tile = 1024 if positions <= 256 else 4096
    return tile // block, block, tile // 512


class GpuKernels:
    def launch(self, work: Forward | Backward) -> None:
        images, channels, height, width = work.x.shape
        rows, block, warps = tiling(images, channels, height * width)
        kernel = _forward if isinstance(work, Forward) else _backward
        kernel[triton.cdiv(channels, block), images](
            *work, work.stride, height * width, channels, ROWS=rows, BLOCK=block, num_warps=warps
        )
