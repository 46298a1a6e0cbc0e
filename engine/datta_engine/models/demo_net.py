"""The demo's classifier: six convolutions, small enough to adapt at tens of batches a second on a laptop."""

from torch import nn

_WIDTHS_AND_STRIDES = (16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2)


def demo_net(classes: int = 10) -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for width, stride in _WIDTHS_AND_STRIDES:
        layers += [nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
