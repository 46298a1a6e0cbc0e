"""The random views that CoTTA introduced, and that RoTTA, RMT and, in a lighter form, ROID learn from.

One draw of colours and geometry serves a whole batch. Only the noise differs between its images.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from datta_engine.core.errors import InputError

_NOISE = 0.005
_BLUR_RADIUS = 2


@dataclass(frozen=True)
class View:
    """One draw. The defaults change nothing."""

    colours: tuple[tuple[str, float], ...] = ()
    """Names in `_COLOURS` with their amounts, in the order in which they apply."""
    degrees: float = 0
    """Clockwise."""
    scale: float = 1
    shift: tuple[int, int] = (0, 0)
    """In pixels, rightward and downward."""
    blur: float = 0
    """The Gaussian's σ in pixels."""
    mirror: bool = False
    reflect: bool = False
    """Continue the image past its edges by reflection, not by repeating the edge pixels."""

    @classmethod
    def draw(cls, rng: torch.Generator, height: int, width: int, light: bool = False) -> "View":
        def uniform(low: float, high: float) -> float:
            return low + (high - low) * torch.rand((), generator=rng).item()

        colours = [(name, uniform(*limits)) for name, (_, limits) in _COLOURS.items()]
        return cls(
            colours=tuple(colours[index] for index in torch.randperm(len(colours), generator=rng).tolist()),
            degrees=uniform(-15, 15),
            scale=uniform(0.9, 1.1),
            shift=(round(uniform(-width / 8, width / 8)), round(uniform(-height / 8, height / 8))),
            blur=0 if light else uniform(0.001, 0.5),
            mirror=uniform(0, 1) < 0.5,
            reflect=light,
        )

    def of(self, images: Tensor) -> Tensor:
        """The batch as seen in this view, before any noise."""
        images = images.clamp(0, 1)
        for name, amount in self.colours:
            images = _COLOURS[name][0](images, amount).clamp_(0, 1)
        images = _blurred(self._warped(images, _BLUR_RADIUS), self.blur) if self.blur else self._warped(images, 0)
        return images.flip(3) if self.mirror else images

    def _warped(self, images: Tensor, margin: int) -> Tensor:
        """The warped images, with `margin` more pixels on each side.

        The published recipe pads by half the side, warps, and crops. No draw reaches past that padding, so sampling
        only the crop from an endlessly continued image gives the same for a quarter of the work.
        """
        height, width = images.shape[2:]
        x, y = (
            torch.arange(-margin, side + margin, dtype=images.dtype, device=images.device) - (side - 1) / 2 - shift
            for side, shift in zip((width, height), self.shift, strict=True)
        )
        cos, sin = (function(math.radians(self.degrees)) / self.scale for function in (math.cos, math.sin))
        across = (cos * x + sin * y[:, None]) * (2 / max(width - 1, 1))
        down = (cos * y[:, None] - sin * x) * (2 / max(height - 1, 1))
        grid = torch.stack([across, down], 2)
        grid, padding = (grid, "reflection") if self.reflect else (grid.clamp(-1, 1), "zeros")
        return F.grid_sample(images, grid.expand(len(images), -1, -1, -1), "bilinear", padding, align_corners=True)


def augment(images: Tensor, rng: torch.Generator, light: bool = False) -> Tensor:
    """A random view of RGB or grey images in [0, 1]. The light form pads by reflection, and has no blur or noise."""
    if images.ndim != 4 or images.shape[1] not in (1, 3):
        raise InputError(
            f"This method augments images, and got a batch shaped {tuple(images.shape)}. "
            "Give it RGB or grey images shaped (images, channels, height, width), or choose another method."
        )
    seen = View.draw(rng, images.shape[2], images.shape[3], light).of(images)
    if not light:
        seen.add_(torch.randn(seen.shape, generator=generator_on(seen.device, rng), device=seen.device), alpha=_NOISE)
    return seen.clamp_(0, 1)


def generator_on(device: torch.device, rng: torch.Generator) -> torch.Generator:
    """A generator seeded from `rng`, for draws that are too large to make on the CPU and transfer."""
    return torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=rng)))


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, 1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _brightness(images: Tensor, factor: float) -> Tensor:
    return images * factor


def _contrast(images: Tensor, factor: float) -> Tensor:
    return torch.lerp(_grey(images).mean((2, 3), keepdim=True), images, factor)


def _saturation(images: Tensor, factor: float) -> Tensor:
    return torch.lerp(_grey(images), images, factor)


def _hue(images: Tensor, turns: float) -> Tensor:
    """Turn the HSV hue, which is counted here in sixths of a turn from red."""
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    unless_red = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = torch.where(value == red, green - blue, unless_red) / torch.where(chroma > 0, chroma, 1) + 6 * turns
    primaries = torch.arange(0, 6, 2, device=images.device).view(3, 1, 1)
    distance = ((hue - primaries + 3) % 6 - 3).abs()
    return value - chroma * (distance - 1).clamp(0, 1)


def _gamma(images: Tensor, power: float) -> Tensor:
    return images.clamp(min=1e-8) ** power


_COLOURS = {
    "brightness": (_brightness, (0.6, 1.4)),
    "contrast": (_contrast, (0.7, 1.3)),
    "saturation": (_saturation, (0.5, 1.5)),
    "hue": (_hue, (-0.06, 0.06)),
    "gamma": (_gamma, (0.7, 1.3)),
}
"""Each operation, with the range of its amount."""


def _blurred(images: Tensor, sigma: float) -> Tensor:
    """Uses up the margin. These are sums of shifted slices, since autocast would round a convolution."""
    taps = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-_BLUR_RADIUS, _BLUR_RADIUS + 1)]
    for axis in 2, 3:
        slices = [images.narrow(axis, start, images.shape[axis] - 2 * _BLUR_RADIUS) for start in range(len(taps))]
        images = torch.zeros_like(slices[0])
        for part, tap in zip(slices, taps, strict=True):
            images.add_(part, alpha=tap / sum(taps))
    return images
