"""The altered images that a probe shows to both models. Pixels may be on any scale, so normalized images work too."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SHIFT = 1 / 16
"""The largest shift of a view, as a share of the image's side."""


def views(images: Tensor, rng: torch.Generator) -> Tensor:
    """Return each image mirrored and slightly shifted. A model that is right about an image is right about its view."""
    height, width = images.shape[2:]
    reach = max(round(_SHIFT * min(height, width)), 1)
    padded = F.pad(images.flip(3), (reach,) * 4, mode="reflect")
    corners = torch.randint(2 * reach + 1, (len(images), 2), generator=rng).tolist()
    return torch.stack([image[:, y : y + height, x : x + width] for image, (y, x) in zip(padded, corners, strict=True)])


def decoys(images: Tensor, rng: torch.Generator) -> Tensor:
    """Return images that keep their noise, blur and contrast, and lose their object.

    A model that has collapsed gives them the same class as the real images. On a true run of one class, it does not.
    """
    return torch.cat([_turned_inside_out(images[::2]), _phases_scrambled(images[1::2], rng)])


def _turned_inside_out(images: Tensor) -> Tensor:
    """Turn the images over, and move their centres to the corners."""
    height, width = images.shape[2:]
    turned = images.transpose(2, 3) if height == width else images
    return turned.flip(2).roll((height // 2, width // 2), (2, 3))


def _phases_scrambled(images: Tensor, rng: torch.Generator) -> Tensor:
    """Give each spatial frequency a random phase, and keep its strength."""
    phases = torch.fft.rfft2(torch.randn(len(images), 1, *images.shape[2:], generator=rng)).sgn()
    phases[..., 0, 0] = 1  # keeps the mean colour
    scrambled: Tensor = torch.fft.irfft2(torch.fft.rfft2(images) * phases.to(images.device), images.shape[2:])
    return scrambled.clamp(images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True))
