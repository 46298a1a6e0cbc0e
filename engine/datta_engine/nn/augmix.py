"""MEMO's views of an image: AugMix (Hendrycks et al., ICLR 2020) at severity 1, on tensors.

The operations follow Pillow's 8-bit arithmetic, on floats that hold whole levels from 0 to 255. All draws are made on
the CPU, so the images that share an operation are found, and treated together, without waiting for the device.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import torch
import torch.nn.functional as F
from torch import Tensor

CHAINS, DEPTH = 3, 3
SMALL_SIDE, PADDING = 64, 4
"""Images up to this side are cropped as CIFAR's are, out of this much black padding. Larger ones as ImageNet's are."""


class Operation(IntEnum):
    NOTHING = -1
    AUTOCONTRAST = 0
    EQUALIZE = 1
    SOLARIZE = 2
    POSTERIZE = 3
    ROTATE = 4
    SHEAR_X = 5
    SHEAR_Y = 6
    SHIFT_X = 7
    SHIFT_Y = 8


@dataclass(frozen=True)
class Draws:
    """Every random choice behind some views. Each tensor has the views on its first axis."""

    boxes: Tensor
    """The left, top, width and height of the crop, in pixels. It may reach into the padding."""
    mirrored: Tensor
    operations: Tensor
    """Shaped (views, chains, depth). A short chain ends in `NOTHING`."""
    strengths: Tensor
    """For each operation, 0.1 to 1 with either sign."""
    weights: Tensor
    """The shares of the crop and of each chain, which sum to 1."""


def draw(count: int, height: int, width: int, rng: torch.Generator) -> Draws:
    shape = count, CHAINS, DEPTH
    if max(height, width) <= SMALL_SIDE:
        corners = torch.randint(-PADDING, PADDING + 1, (count, 2), generator=rng)
        boxes = torch.cat([corners, torch.tensor([width, height]).expand(count, 2)], 1).float()
    else:
        boxes = _resized_boxes(count, height, width, rng)
    mirrored = torch.rand(count, generator=rng) < 0.5
    unused = torch.arange(DEPTH) > torch.randint(DEPTH, (count, CHAINS, 1), generator=rng)
    operations = torch.randint(max(Operation) + 1, shape, generator=rng).masked_fill(unused, Operation.NOTHING)
    signs = 2 * torch.randint(2, shape, generator=rng) - 1
    strengths = signs * torch.empty(shape).uniform_(0.1, 1, generator=rng)
    plain = torch.rand(count, 1, generator=rng)
    dirichlet = F.normalize(torch.empty(count, CHAINS).exponential_(generator=rng), p=1)
    return Draws(boxes, mirrored, operations, strengths, torch.cat([plain, (1 - plain) * dirichlet], 1))


def _resized_boxes(count: int, height: int, width: int, rng: torch.Generator) -> Tensor:
    """8 to 100% of the area, with an aspect ratio of 3/4 to 4/3: the first of ten tries that fits, or else it all."""
    whole = torch.tensor([width, height]).float()
    areas = height * width * torch.empty(count, 10).uniform_(0.08, 1, generator=rng)
    ratios = torch.empty(count, 10).uniform_(math.log(3 / 4), math.log(4 / 3), generator=rng).exp()
    tries = torch.stack([areas * ratios, areas / ratios], 2).sqrt().round().clamp(min=1)
    tries = torch.cat([tries, whole.expand(count, 1, 2)], 1)
    sizes = tries[torch.arange(count), (tries <= whole).all(2).int().argmax(1)]
    return torch.cat([(torch.rand(count, 2, generator=rng) * (whole - sizes + 1)).floor(), sizes], 1)


def views(image: Tensor, draws: Draws) -> Tensor:
    """From one image in [0, 1], shaped (channels, height, width), to a batch of its views."""
    crops = _crop((image.nan_to_num().clamp(0, 1) * 255 + 1e-4).floor(), draws.boxes, draws.mirrored)
    chains = crops.repeat_interleave(CHAINS, 0)
    for operations, strengths in zip(draws.operations.flatten(0, 1).T, draws.strengths.flatten(0, 1).T, strict=True):
        apply(chains, operations, strengths)
    weights = _sent(draws.weights / 255, image)[..., None, None, None]
    return weights[:, 0] * crops + (weights[:, 1:] * chains.unflatten(0, (-1, CHAINS))).sum(1)


def apply(levels: Tensor, operations: Tensor, strengths: Tensor) -> None:
    """Give each image its own operation, in place."""
    kinds = operations.clamp(max=Operation.ROTATE)  # all warps go together
    for kind in set(kinds.tolist()) - {Operation.NOTHING}:
        rows = (kinds == kind).nonzero()[:, 0]
        chosen = levels.index_select(0, there := _sent(rows, levels))
        match kind:
            case Operation.AUTOCONTRAST:
                changed = _autocontrast(chosen)
            case Operation.EQUALIZE:
                changed = _equalize(chosen)
            case Operation.SOLARIZE:
                threshold = _sent(256 - (25.6 * strengths[rows].abs()).floor(), levels).view(-1, 1, 1, 1)
                changed = torch.where(chosen < threshold, chosen, 255 - chosen)
            case Operation.POSTERIZE:
                changed = (chosen / 16).floor() * 16
            case _:
                changed = _warp(chosen, _matrices(operations[rows], strengths[rows], *levels.shape[2:]))
        levels.index_copy_(0, there, changed)


def _autocontrast(levels: Tensor) -> Tensor:
    low = levels.amin((2, 3), keepdim=True)
    spread = levels.amax((2, 3), keepdim=True) - low
    return torch.where(spread > 0, ((levels - low) * 255 / spread).floor(), levels)


def _equalize(levels: Tensor) -> Tensor:
    """A level becomes the number of darker pixels, in steps of 1/255 of those below the brightest level."""
    values = levels.flatten(2).long()
    counts = levels.new_zeros(*values.shape[:2], 256).scatter_add_(2, values, levels.new_ones(1).expand(values.shape))
    darker = counts.cumsum(2) - counts
    step = (darker.gather(2, values.amax(2, keepdim=True)) / 255).floor()
    table = ((darker + (step / 2).floor()) / step).floor().clamp(max=255)
    return torch.where(step > 0, table, torch.arange(256, device=levels.device)).gather(2, values).view_as(levels)


def _matrices(operations: Tensor, strengths: Tensor, height: int, width: int) -> Tensor:
    """Affine maps from an output position to the one that it reads, in pixels from the top left corner."""
    turn, shear_x, shear_y, shift_x, shift_y = strengths * (operations == torch.arange(Operation.ROTATE, 9)[:, None])
    angle = (3 * turn).trunc().deg2rad()
    cos, sin, x, y = angle.cos(), angle.sin(), width / 2, height / 2
    first = cos, 0.03 * shear_x - sin, x - x * cos + y * sin + (shift_x * width / 30).trunc()
    second = 0.03 * shear_y + sin, cos, y - x * sin - y * cos + (shift_y * height / 30).trunc()
    return torch.stack([*first, *second], 1).view(-1, 2, 3)


def _warp(levels: Tensor, matrices: Tensor) -> Tensor:
    """What comes from outside is (128, 0, 0), which is how Pillow reads the fill colour 128 of the authors' code."""
    channels, height, width = levels.shape[1:]
    across, down, offset = _sent(matrices, levels)[..., None, None].unbind(2)
    x, y = (across * _centres(width, levels) + (down * _centres(height, levels)[:, None] + offset)).unbind(1)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    rounding = 6e-5 * max(height, width)  # of float32 positions, which would truncate a whole level to the one below
    fill = 128 * (torch.arange(channels, device=levels.device) == 0).view(-1, 1, 1)
    return torch.where(inside[:, None], (_sample(levels, x, y) + rounding).floor(), fill)


def _crop(levels: Tensor, boxes: Tensor, mirrored: Tensor) -> Tensor:
    """Each box of the one image, stretched to the image's size."""
    height, width = levels.shape[1:]
    left, top, box_width, box_height = _sent(boxes, levels).T[..., None]
    padded = F.pad(levels, [PADDING] * 4).expand(len(boxes), -1, -1, -1)
    crops = _stretch(_stretch(padded, left + PADDING, box_width, width).mT, top + PADDING, box_height, height).mT
    return torch.where(_sent(mirrored, levels).view(-1, 1, 1, 1), crops.flip(3), crops).contiguous()


def _stretch(levels: Tensor, start: Tensor, length: Tensor, size: int) -> Tensor:
    """Resize a span of each image's last axis linearly. Pillow too rounds after each axis."""
    position = (_centres(size, levels) * length / size - 0.5).clamp(min=0).minimum(length - 1)[:, None, None]
    before, after = (
        levels.gather(3, (start[:, None, None] + index).long().expand(*levels.shape[:3], size))
        for index in (position.floor(), position.ceil())
    )
    return (before.lerp(after, position.frac()) + 0.5).floor()


def _sample(levels: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Bilinear values at these positions. Beyond the outermost pixel centres, the edge is repeated."""
    height, width = levels.shape[2:]
    x, y = x.clamp(0.5, width - 0.5) * (2 / width) - 1, y.clamp(0.5, height - 0.5) * (2 / height) - 1
    return F.grid_sample(levels, torch.stack([x, y], 3), align_corners=False)


def _centres(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device) + 0.5


def _sent(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like.device, non_blocking=like.is_cuda)
