"""NOTE."""

from pydantic import Field

from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Number, Share
from datta_engine.spec.methods.shared import MemorySettings, adam


class NOTESettings(MemorySettings):
    note_kappa: Number = Field(4, ge=0, description="standard errors by which an image may differ uncorrected.")
    note_momentum: Share = Field(0.01, description="how far an update moves the running statistics.")
    note_iid: bool = Field(False, description="use its form for i.i.d. streams, published with rate 1e-3.")


NOTE = MethodSpec(
    name="note",
    title="NOTE",
    code="note:NOTE",
    citation="Gong et al., NeurIPS 2022",
    summary="Normalizes each image by corrected running statistics, and runs Tent on a balanced memory.",
    settings=NOTESettings,
    presets={"all": adam(1e-4)},
    norms=["BatchNorm"],
    signals={"loss": "Loss", "memory_classes": "Memory classes", "corrected_share": "Corrected share"},
    rank=100,
)
