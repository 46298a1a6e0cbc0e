"""`Adapter`: a classifier that adapts to each batch that it is called on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from datta_engine.core.devices import device_of
from datta_engine.core.errors import InputError
from datta_engine.core.notes import Notes
from datta_engine.nn.checks import blaming_the_model, check_network
from datta_engine.nn.step import Step
from datta_engine.run.backends import Recipe
from datta_engine.run.builder import build_pipeline, unread_options
from datta_engine.spec.registry import UNDECLARED
from datta_engine.stages.pipeline import Pipeline


@contextmanager
def own_modes(device: torch.device) -> Iterator[None]:
    """Leave the caller's inference mode and autocast, and make the model's GPU the current one for kernels."""
    on_gpu = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    no_autocast = torch.autocast(device.type, enabled=False) if device.type != "meta" else nullcontext()
    with torch.inference_mode(False), no_autocast, on_gpu:
        yield


class Adapter:
    """A classifier that adapts to each batch that it is called on. `adapt` makes one."""

    def __init__(self, recipe: Recipe, notes: Notes) -> None:
        self._recipe, self._notes, self._device = recipe, notes, device_of(recipe.model)
        self._warned = 0
        self._shape: torch.Size | None = None
        """Of the first batch."""
        self._pipeline = None if _needs_a_batch(recipe) else build_pipeline(recipe, None, None, notes)

    def __call__(self, images: Tensor) -> Tensor:
        """Return the batch's logits, as predicted before the update that it then causes."""
        if not isinstance(images, Tensor) or not images.is_floating_point() or images.ndim < 2 or not len(images):
            raise InputError("Call the adapter on a non-empty batch of float images, as you would call the model.")
        with own_modes(self._device):
            images = images.detach().to(self._device, torch.float32, copy=True)
            first = self._shape is None
            pipeline = self._begin(images) if first or not self._pipeline else self._pipeline
            step = self._step(pipeline, images)
            if first:
                step.notes += unread_options(pipeline)
            logits = step.logits.clone()
        for note in (*self._notes.notices[self._warned :], *step.notes):
            warnings.warn(note, stacklevel=2)
        self._warned = len(self._notes.notices)
        return logits

    def reset(self) -> None:
        """Return to the state before the first batch."""
        if self._pipeline:
            with own_modes(self._device):
                self._pipeline.reset()
                self._pipeline = Pipeline(self._pipeline.around)

    def _begin(self, images: Tensor) -> Pipeline:
        """Check the model on its first batch, and build what had to wait for that."""
        recipe = self._recipe
        if recipe.spec is not UNDECLARED:  # such a plug-in may call its model in any way
            check_network(recipe.network, images, recipe.spec, self._notes)
        self._pipeline = self._pipeline or build_pipeline(recipe, images, None, self._notes)
        self._shape = images.shape
        return self._pipeline

    def _step(self, pipeline: Pipeline, images: Tensor) -> Step:
        try:
            return pipeline.step(images)
        except RuntimeError:
            if self._recipe.spec is not UNDECLARED:
                with (
                    blaming_the_model(images),
                    torch.no_grad(),
                ):  # if the plain model fails too, the images are at fault
                    self._recipe.network(images)
            raise


def _needs_a_batch(recipe: Recipe) -> bool:
    """Return whether the method can be built only once the shape of its images, or the model's survey, is known."""
    if recipe.settings.backend == "fast":
        return True
    return recipe.spec is not UNDECLARED and not recipe.context.architecture.checked
