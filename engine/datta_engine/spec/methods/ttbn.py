"""Test-time batch normalization."""

from datta_engine.spec.declaration import MethodSpec

TTBN = MethodSpec(
    name="ttbn",
    title="TTBN",
    code="ttbn:TTBN",
    citation="Nado et al., 2020",
    summary="Normalizes by the statistics of each batch.",
    norms=["BatchNorm"],
    trains=False,
    fast=True,
    rank=10,
)
