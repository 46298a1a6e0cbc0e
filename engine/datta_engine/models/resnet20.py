"""The shape of the CIFAR ResNet-20 (He et al., 2016), with parameter-free shortcuts, for the benchmark."""

import torch.nn.functional as F
from torch import Tensor, nn


def _conv_norm(width_in: int, width: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(width_in, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)]


class _Block(nn.Module):
    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.padding = (width - width_in) // 2
        first = _conv_norm(width_in, width, width // width_in)
        self.branch = nn.Sequential(*first, nn.ReLU(), *_conv_norm(width, width))

    def forward(self, x: Tensor) -> Tensor:
        skip = F.pad(x[:, :, ::2, ::2], [0] * 4 + [self.padding] * 2) if self.padding else x
        return F.relu(self.branch(x) + skip)


def resnet20() -> nn.Module:
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = map(_Block, widths, widths[1:])
    return nn.Sequential(
        *_conv_norm(3, 16), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    )
