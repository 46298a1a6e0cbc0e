"""Turns the forms in which training tools store a weight back into the plain tensor, under its plain name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Stored:
    value: Any
    keys: tuple[str, ...]
    """The keys of the file that it was made from."""


def _pruned(original: Tensor, mask: Tensor) -> Tensor:
    return original * mask


def _weight_normed(length: Tensor, direction: Tensor) -> Tensor:
    """`length` has size 1 in each dimension that the norm is taken over."""
    dims = [dim for dim in range(direction.ndim) if length.ndim == 0 or length.shape[dim] == 1]
    return direction * length / direction.square().sum(dims, keepdim=True).sqrt()


def _spectral_normed(original: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return original / (left @ original.flatten(1) @ right)


_FORMS: dict[tuple[str, ...], Callable[..., Tensor]] = {
    ("{}_orig", "{}_mask"): _pruned,
    ("{}_g", "{}_v"): _weight_normed,
    ("parametrizations.{}.original0", "parametrizations.{}.original1"): _weight_normed,
    ("{}_orig", "{}_u", "{}_v"): _spectral_normed,
    ("parametrizations.{}.original", "parametrizations.{}.0._u", "parametrizations.{}.0._v"): _spectral_normed,
}
"""The keys that `torch.nn.utils` puts in place of a parameter, and how they give its value."""


def plain_forms(tensors: Mapping[str, Any], parameters: Sequence[str]) -> dict[str, Stored]:
    """Return the file's tensors, and the plain form of each that is stored otherwise.

    The stored form stays, because the model may be pruned or normed in the same way. `parameters` are the names of the
    model's parameters, in order.
    """
    plain = dict(_reparametrized(tensors)) | dict(_averages(tensors, parameters))
    return plain | {key: Stored(value, (key,)) for key, value in tensors.items()}


def _reparametrized(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Stored]]:
    for form, combine in _FORMS.items():
        first = re.compile(r"(.*\.|)" + r"(\w+)".join(map(re.escape, form[0].split("{}"))))
        for found in filter(None, map(first.fullmatch, tensors)):
            layer, name = found.groups()
            keys = tuple(layer + pattern.format(name) for pattern in form)
            with suppress(KeyError, RuntimeError, IndexError):  # the names only look like this form
                yield layer + name, Stored(combine(*(tensors[key].float() for key in keys)), keys)


def _averages(tensors: Mapping[str, Any], parameters: Sequence[str]) -> Iterator[tuple[str, Stored]]:
    """torch-ema and diffusers keep a list of averaged parameters. mmcv calls the average of `a.b` `ema_a_b`."""
    for key, value in tensors.items():
        parts = key.split(".")
        if "shadow" in key and parts[-1].isdecimal() and int(parts[-1]) < len(parameters):
            yield ".".join([*parts[:-1], parameters[int(parts[-1])]]), Stored(value, (key,))
        for cut in range(len(parts)):
            if (flat := ".".join([*parts[:cut], "_".join(["ema", *parts[cut:]])])) in tensors:
                yield ".".join([*parts[:cut], "ema", *parts[cut:]]), Stored(tensors[flat], (flat,))
