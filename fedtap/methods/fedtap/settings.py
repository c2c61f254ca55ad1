"""FedTAP's settings: the paper's three, our departures from it, and its ablations."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fedtap.methods.settings import MethodSettings
from fedtap.settings import Share


class FedTAPSettings(MethodSettings):
    M: PositiveInt = 10
    """Prototypes at the start."""
    tau_k: float = Field(default=0.7, gt=0, le=1)
    """The attention that a decoder's subset must reach (Eq. 8)."""
    delta_add: float = Field(default=0.3, ge=-1, le=1)
    """An update with no prototype this similar calls for a new one (Eq. 13)."""

    # What the paper leaves open
    d: PositiveInt = 256
    """If unset, four times that for a cumulative projection."""
    tpl_steps: PositiveInt = 10
    tpl_rate: PositiveFloat = 0.05
    ridge: PositiveFloat = 0.1

    # Where the default departs from the paper
    projection: Literal["cumulative", "fitted", "dense"] = "cumulative"
    kin: float | None = Field(default=None, ge=-1, le=1)
    """The cosine from which a cumulative projection mixes two decoders; 6.4/√d if unset."""
    recall: Share = 0.5
    """With that projection, the share of its prototype's encoder in a returning client's."""
    apply_to: Literal["start", "trained"] = "start"
    rejoin: Literal["download", "keep"] = "download"
    noise: Literal["small", "unit"] = "small"
    temperature: PositiveFloat = 0.2
    sparsity_sign: Literal["entropy", "printed"] = "entropy"
    alignment: NonNegativeFloat = 2.0
    prune_idle: bool = True
    patience: PositiveInt | None = None
    """Rounds without selection after which `prune_idle` prunes; 45% of the run if unset."""

    # The paper's ablations
    tpl: bool = True
    apa: bool = True
    pools: Literal["shared", "separate"] = "shared"
    diversity_loss: bool = True
    sparsity_loss: bool = True
    addition: bool = True
    pruning: bool = True
    normalisation: Literal["l2", "l1", "min-max", "none"] = "l2"
    encoder_selection: Literal["full", "selective"] = "full"
    decoder_selection: Literal["selective", "full"] = "selective"
    top_k: PositiveInt | None = None
    integration: Literal["average", "prototype-only"] = "average"

    @model_validator(mode="before")
    @classmethod
    def _wider_if_cumulative(cls, values: Any) -> Any:
        projection = values.get("projection", cls.model_fields["projection"].default)
        return {"d": 1024, **values} if projection == "cumulative" else values

    def idle(self) -> dict[str, str]:
        idle, losses = self.idle_if, ("diversity_loss", "sparsity_loss", "sparsity_sign")
        return (
            idle("projection", self.projection != "cumulative", "kin", "recall")
            | idle("projection", self.projection == "dense", "ridge")
            | idle("rejoin", self.rejoin == "keep", "recall")
            | idle("top_k", self.top_k is not None, "tau_k")
            | idle("sparsity_loss", not self.sparsity_loss, "sparsity_sign")
            | idle("tpl", not self.tpl, "tpl_steps", "tpl_rate", "alignment", *losses)
            | idle("addition", not self.addition, "delta_add")
            | idle("prune_idle", not self.prune_idle, "patience")
            | idle("pruning", not self.pruning, "prune_idle", "patience")
            | idle(
                "apa", not self.apa, "addition", "delta_add", "pruning", "prune_idle", "patience"
            )
        )


class LiteralFedTAPSettings(FedTAPSettings):
    """The equations as printed."""

    projection: Literal["cumulative", "fitted", "dense"] = "dense"
    apply_to: Literal["start", "trained"] = "trained"
    rejoin: Literal["download", "keep"] = "keep"
    noise: Literal["small", "unit"] = "unit"
    temperature: PositiveFloat = 1.0
    sparsity_sign: Literal["entropy", "printed"] = "printed"
    alignment: NonNegativeFloat = 0.0
    prune_idle: bool = False
