"""The features that a model's classifier reads, for the methods that work on them."""

from collections.abc import Callable

from torch import Tensor, nn

from datta_engine.core.errors import InputError


def with_features(model: nn.Module, forward: Callable[[], Tensor]) -> tuple[Tensor, Tensor, nn.Module]:
    """Call `forward`, which runs `model`. Returns the features, the logits, and the classifier.

    The classifier is the last linear layer or convolution to be called. A convolution's input is averaged over
    its positions.
    """
    last: dict[str, tuple[nn.Module, Tensor]] = {}
    layers = (layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    hooks = [layer.register_forward_pre_hook(lambda layer, x: last.update(call=(layer, x[0]))) for layer in layers]
    try:
        logits = forward()
    finally:
        for hook in hooks:
            hook.remove()
    if not last:
        raise InputError("This method reads the input of the model's last linear layer, and the model has none.")
    classifier, features = last["call"]
    return (features.mean((2, 3)) if features.ndim == 4 else features.flatten(1)).float(), logits, classifier
