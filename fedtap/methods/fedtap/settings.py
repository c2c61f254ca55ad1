"""FedTAP's settings: the paper's three, our departures from it, and its ablations."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fedtap.methods.settings import MethodSettings


class FedTAPSettings(MethodSettings):
    M: PositiveInt = 10
    """Prototypes at the start."""
    tau_k: float = Field(default=0.7, gt=0, le=1)
    """The attention that a decoder's subset must reach (Eq. 8)."""
    delta_add: float = Field(default=0.3, ge=-1, le=1)
    """An update with no prototype this similar calls for a new one (Eq. 13)."""

    # What the paper leaves open
    d: PositiveInt = 1024
    tpl_steps: PositiveInt = 10
    tpl_rate: PositiveFloat = 0.05
    ridge: PositiveFloat = 0.1

    # Where the default departs from the paper
    projection: Literal["cumulative", "fitted", "dense"] = "cumulative"
    kin: float = Field(default=0.2, ge=-1, le=1)
    """The cosine from which a cumulative projection mixes two clients' decoders."""
    encoder_gain: bool = True
    """Whether, with that projection, the encoder's step is multiplied by √(groups of kin)."""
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


class LiteralSettings(FedTAPSettings):
    """The equations as printed."""

    d: PositiveInt = 256
    projection: Literal["cumulative", "fitted", "dense"] = "dense"
    apply_to: Literal["start", "trained"] = "trained"
    rejoin: Literal["download", "keep"] = "keep"
    noise: Literal["small", "unit"] = "unit"
    temperature: PositiveFloat = 1.0
    sparsity_sign: Literal["entropy", "printed"] = "printed"
    alignment: NonNegativeFloat = 0.0
    prune_idle: bool = False
