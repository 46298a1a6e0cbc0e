"""DA-TTA for a model without BatchNorm, such as a ViT. This is our extension: the paper does not offer it.

LayerNorm and GroupNorm store no statistics, so there is no normalization to mix and freeze. What remains is the
alignment: the layers' scales and shifts are trained until each image's mean and variance, over its tokens or positions,
are those of clean images.

Left to itself, that loss goes on to shrink the scales until all images look alike, and the error rises again. So after
each step the parameters move a little way back to the source's, which bounds how far they can go.
"""

from torch import Tensor

from datta_engine.methods.datta import DATTA
from datta_engine.nn.observers import observe
from datta_engine.nn.step import Step
from datta_engine.nn.trainer import Trainer

PULL = 1 / 16


class StatelessDATTA(DATTA):
    def configure_layers(self) -> None:
        self._moments, self._layers, self._goals = [], [], []
        self._observing = False
        self.trainer = Trainer(self.network.affine_parameters(), self.settings)

    def measure(self, images: Tensor) -> Step:
        if not self._observing:  # only a batch shows how each layer lays out its output
            observe(self.network, images, self._moments)
            self._observing = True
        return super().measure(images)

    def update(self) -> None:
        super().update()
        self.trainer.pull_back(PULL)

    def renormalize(self, images: Tensor) -> None:
        self.fresh = False
