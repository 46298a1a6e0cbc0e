"""CMF."""

from dataclasses import replace

from pydantic import Field

from datta_engine.spec.fields import Number, Share
from datta_engine.spec.methods import roid


class CMFSettings(roid.ROIDSettings):
    cmf_decay: Share = Field(0.99, description="how much of itself the hidden model keeps against the source.")
    cmf_noise: Number = Field(0.005, ge=0, description="the filter's process noise for 38,400 trained weights.")


CMF = replace(
    roid.ROID,
    name="cmf",
    title="CMF",
    code="cmf:CMF",
    citation="Lee and Chang, ICLR 2024",
    summary="Runs ROID, but pulls the weights toward a Kalman-filtered copy of them and not toward the source's.",
    settings=CMFSettings,
    tuned=True,
    rank=165,
)
