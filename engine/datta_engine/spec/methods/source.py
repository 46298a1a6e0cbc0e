"""The unadapted model."""

from datta_engine.spec.declaration import MethodSpec

SOURCE = MethodSpec(
    name="source",
    title="Source",
    code="source:Source",
    summary="Runs the model as it was trained.",
    trains=False,
    adapts=False,
    fast=True,
    tuned=True,
    rank=0,
)
