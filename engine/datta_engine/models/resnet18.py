"""ResNet-18 in its CIFAR form: a 3×3 stem and no max-pool."""

from torch import nn

RENAMES = {"shortcut": "downsample", "linear": "fc"}
"""From the names in most CIFAR training code to torchvision's."""


def cifar_resnet18(classes: int) -> nn.Module:
    from torchvision.models import resnet18

    network = resnet18(num_classes=classes)
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    return network
