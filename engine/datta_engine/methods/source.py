"""No adaptation: the model as it was trained."""

from torch import Tensor

from datta_engine.methods.base import Method, Readback, Step


class Source(Method):
    def adapt(self, images: Tensor) -> Step:
        return Readback.of(self.forward(images)).fetch()
