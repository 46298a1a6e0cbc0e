"""Tent."""

from datta_engine.spec.declaration import ANY_NORM, MethodSpec
from datta_engine.spec.methods.shared import SWINS, VITS, adam, for_models, plain_sgd, sgd

TENT = MethodSpec(
    name="tent",
    title="Tent",
    code="tent:Tent",
    citation="Wang et al., ICLR 2021",
    summary="Trains the norm layers' scales and shifts to lower the entropy, on batch statistics.",
    presets={"cifar": adam(1e-3), "imagenet": sgd(2.5e-4), **for_models(VITS + SWINS, plain_sgd(1e-3))},
    norms=ANY_NORM,
    signals={"em_loss": "Entropy loss"},
    fast=True,
    tuned=True,
    rank=20,
)
