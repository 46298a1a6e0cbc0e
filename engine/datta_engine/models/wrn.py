"""WRN-28-10 (Zagoruyko and Komodakis, 2016), with the parameter names of RobustBench's `Standard` checkpoint."""

from collections import OrderedDict

import torch.nn.functional as F
from torch import Tensor, nn


class _Unit(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(width_in)
        self.conv1 = nn.Conv2d(width_in, width, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.convShortcut = nn.Conv2d(width_in, width, 1, stride, bias=False) if width_in != width else None

    def forward(self, x: Tensor) -> Tensor:
        active = F.relu(self.bn1(x))
        residual: Tensor = self.conv2(F.relu(self.bn2(self.conv1(active))))
        return residual + (x if self.convShortcut is None else self.convShortcut(active))


def _block(width_in: int, width: int, stride: int) -> nn.Module:
    units = _Unit(width_in, width, stride), *(_Unit(width, width, 1) for _ in range(3))
    return nn.Sequential(OrderedDict(layer=nn.Sequential(*units)))


class WideResNet28(nn.Module):
    """It takes RGB in [0, 1] with no normalization."""

    def __init__(self, classes: int = 10) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False)
        self.block1, self.block2, self.block3 = _block(16, 160, 1), _block(160, 320, 2), _block(320, 640, 2)
        self.bn1 = nn.BatchNorm2d(640)
        self.fc = nn.Linear(640, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.block3(self.block2(self.block1(self.conv1(x))))
        logits: Tensor = self.fc(F.relu(self.bn1(x)).mean((2, 3)))
        return logits
