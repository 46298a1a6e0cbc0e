"""The settings of the methods that DA-TTA is compared with. The defaults are those published for CIFAR-10-C."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from datta_engine.spec.fields import Count, Folded, Number, Share


class BaselineSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True, protected_namespaces=()
    )

    entropy_margin: Share = Field(0.4, description="EATA, ETA, SAR: learn from entropies below this share of ln K.")
    eata_similarity: Number = Field(0.4, ge=0, description="EATA, ETA: and from cosines to the mean output below this.")
    eata_penalty: Number = Field(1, ge=0, description="EATA: the weight of the Fisher penalty.")
    eata_images: Count = Field(2000, ge=1, description="EATA: the most source images to take the Fisher weights from.")
    sar_radius: Number = Field(0.05, ge=0, description="SAR: the length of the sharpness-seeking step.")
    sar_recovery: Number = Field(0.2, ge=0, description="SAR: reset when the running loss falls below this.")
    lame_neighbours: Count = Field(5, ge=1, description="LAME: the neighbour whose distance sets the bandwidth.")
    teacher_momentum: Share = Field(0.999, description="CoTTA, RoTTA, RMT: how much of itself the teacher keeps.")
    cotta_confidence: Share = Field(0.92, description="CoTTA: average augmented views below this source confidence.")
    cotta_views: Count = Field(32, ge=1, le=4096, description="CoTTA: how many views.")
    cotta_restore: Share = Field(0.01, description="CoTTA: the chance that a weight returns to the source's.")
    cotta_symmetric: bool = Field(False, description="CoTTA: use the symmetric cross-entropy.")
    memory_size: Count = Field(
        64, ge=1, le=65_536, description="RoTTA, NOTE: images kept, and images between two updates."
    )
    rotta_momentum: Share = Field(0.05, description="RoTTA: the memory's share of the normalization statistics.")
    rmt_warmup: Count = Field(50_000, ge=0, description="RMT: source images to warm up on.")
    rmt_replay: Number = Field(1, ge=0, description="RMT: the weight of the loss on source images.")
    memo_views: Count = Field(32, ge=1, le=4096, description="MEMO: augmented views of each image.")
    memo_share: Share = Field(0.1, description="MEMO: the views' share of the normalization statistics.")
    note_kappa: Number = Field(4, ge=0, description="NOTE: standard errors by which an image may differ uncorrected.")
    note_momentum: Share = Field(0.01, description="NOTE: how far an update moves the running statistics.")
    note_iid: bool = Field(False, description="NOTE: its form for i.i.d. streams, published with rate 1e-3.")
    delta_loss: Annotated[Literal["tent", "weighted", "pseudo-label"], Folded] = Field(
        "tent", description="DELTA: the loss that it reweights."
    )
    delta_momentum: Share = Field(0.95, description="DELTA: how much its statistics and class frequencies keep.")
    bufr_temperature: Number = Field(0.05, gt=0, description="BUFR: how softly values are binned.")
    roid_pull: Share = Field(0.01, description="ROID: how far each step pulls the weights toward the source's.")
    roid_prior: bool = Field(True, description="ROID: correct the logits by the batch's mean prediction.")
    unmix_components: Count = Field(16, ge=1, le=4096, description="UnMix-TNS: components in each layer.")
    unmix_batch: Count = Field(64, ge=1, description="UnMix-TNS: the batch size at which they move by a tenth.")
