"""The demo's classifier: five convolutions, small enough to adapt at tens of batches a second on a laptop."""

from collections import OrderedDict

from torch import nn

_WIDTHS_AND_STRIDES = (16, 1), (32, 2), (32, 1), (32, 2), (64, 2)


def demo_net() -> nn.Module:
    layers = OrderedDict[str, nn.Module]()
    channels = 3
    for number, (width, stride) in enumerate(_WIDTHS_AND_STRIDES, 1):
        layers[f"conv{number}"] = nn.Conv2d(channels, width, 3, stride, 1, bias=False)
        layers[f"bn{number}"] = nn.BatchNorm2d(width)
        layers[f"relu{number}"] = nn.ReLU()
        channels = width
    # The head sees four quadrants. In a network this shallow, a global average would leave the class in the last
    # layer's per-image means alone, and those are what DA-TTA pulls to the same targets for every image.
    layers.update(pool=nn.AdaptiveAvgPool2d(2), flatten=nn.Flatten(), head=nn.Linear(4 * channels, 10))
    return nn.Sequential(layers)
