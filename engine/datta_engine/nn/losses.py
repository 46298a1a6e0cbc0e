"""The losses that several methods use. Each takes logits and returns one value for each image."""

from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    """Return the entropy of each row's softmax."""
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Return the cross-entropy to `target`, which holds logits too. It gets a gradient if it requires one."""
    return -(target.softmax(1) * logits.log_softmax(1)).sum(1)


def symmetric_cross_entropy(first: Tensor, second: Tensor) -> Tensor:
    return (cross_entropy(first, second) + cross_entropy(second, first)) / 2
