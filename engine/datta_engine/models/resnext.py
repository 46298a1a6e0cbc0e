"""ResNeXt-29 4×32d (Xie et al., 2017), with the parameter names of RobustBench's AugMix checkpoint."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _Unit(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        inner = width // 2
        self.conv_reduce = nn.Conv2d(width_in, inner, 1, bias=False)
        self.bn_reduce = nn.BatchNorm2d(inner)
        self.conv_conv = nn.Conv2d(inner, inner, 3, stride, 1, groups=4, bias=False)
        self.bn = nn.BatchNorm2d(inner)
        self.conv_expand = nn.Conv2d(inner, width, 1, bias=False)
        self.bn_expand = nn.BatchNorm2d(width)
        self.downsample: nn.Module = nn.Identity()
        if width_in != width:
            self.downsample = nn.Sequential(nn.Conv2d(width_in, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        # The published targets list the skip's layer after the other three, so it must be called last.
        y = F.relu(self.bn_reduce(self.conv_reduce(x)))
        y = F.relu(self.bn(self.conv_conv(y)))
        return F.relu(self.bn_expand(self.conv_expand(y)) + self.downsample(x))


def _stage(width_in: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(_Unit(width_in, width, stride), _Unit(width, width, 1), _Unit(width, width, 1))


class ResNeXt29(nn.Module):
    """It takes RGB in [0, 1], and normalizes it by its buffers `mu` and `sigma`."""

    mu: Tensor
    sigma: Tensor

    def __init__(self, classes: int = 100) -> None:
        super().__init__()
        self.register_buffer("mu", torch.full((1, 3, 1, 1), 0.5))
        self.register_buffer("sigma", torch.full((1, 3, 1, 1), 0.5))
        self.conv_1_3x3 = nn.Conv2d(3, 64, 3, 1, 1, bias=False)
        self.bn_1 = nn.BatchNorm2d(64)
        self.stage_1, self.stage_2, self.stage_3 = _stage(64, 256, 1), _stage(256, 512, 2), _stage(512, 1024, 2)
        self.classifier = nn.Linear(1024, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.bn_1(self.conv_1_3x3((x - self.mu) / self.sigma)))
        logits: Tensor = self.classifier(self.stage_3(self.stage_2(self.stage_1(x))).mean((2, 3)))
        return logits
