"""Opens the data set that settings name."""

from datta_engine.data.base import Dataset
from datta_engine.data.cifar import open_cifar_c
from datta_engine.data.demo import open_demo
from datta_engine.data.imagenet import open_imagenet_c
from datta_engine.events import Progress
from datta_engine.settings import Settings


def open_dataset(settings: Settings, progress: Progress) -> Dataset:
    match settings.dataset:
        case "demo":
            return open_demo(settings)
        case "cifar10-c":
            return open_cifar_c(settings, 10)
        case "cifar100-c":
            return open_cifar_c(settings, 100)
        case "imagenet-c":
            return open_imagenet_c(settings, progress)
