"""FedTAP's settings: the paper's three, its ablations, and what it leaves open."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fedtap.methods.settings import MethodSettings


class PrototypeSettings(MethodSettings):
    """What both readings of the paper have."""

    M: PositiveInt = 10
    """Prototypes at the start."""
    tau_k: float = Field(default=0.7, gt=0, le=1)
    """The attention that a decoder's subset must reach (Eq. 8)."""
    delta_add: float = Field(default=0.3, ge=-1, le=1)
    """A client with no prototype this similar calls for a new one (Eq. 13)."""
    d: PositiveInt = 1024
    """The length of a prototype's vector."""

    # The paper's ablations
    tpl: bool = True
    apa: bool = True
    diversity_loss: bool = True
    sparsity_loss: bool = True
    addition: bool = True
    pruning: bool = True
    decoder_selection: Literal["selective", "full"] = "selective"
    top_k: PositiveInt | None = None
    integration: Literal["average", "prototype-only"] = "average"

    @property
    def adds(self) -> bool:
        return self.apa and self.addition

    @property
    def prunes(self) -> bool:
        return self.apa and self.pruning

    def idle(self) -> dict[str, str]:
        return (
            self.idle_if("top_k", self.top_k is not None, "tau_k")
            | self.idle_if("tpl", not self.tpl, "diversity_loss", "sparsity_loss")
            | self.idle_if("apa", not self.apa, "addition", "delta_add", "pruning")
        )


class FedTAPSettings(PrototypeSettings):
    temperature: PositiveFloat = 0.2
    """Cosines are divided by it before the softmax of Eq. 4."""

    tpl_steps: ClassVar[int] = 10
    tpl_rate: ClassVar[float] = 0.05

    def idle(self) -> dict[str, str]:
        neither = not (self.addition or self.pruning)
        unselective = self.decoder_selection == "full" and not (self.tpl and self.sparsity_loss)
        return (
            self.idle_if("addition", neither, "delta_add")
            | self.idle_if("decoder_selection", unselective, "tau_k", "top_k")
            | super().idle()
        )


class LiteralFedTAPSettings(PrototypeSettings):
    d: PositiveInt = 256
    tpl_steps: PositiveInt = 10
    tpl_rate: PositiveFloat = 0.05

    # The ablations of parts that the default does not have
    pools: Literal["shared", "separate"] = "shared"
    normalisation: Literal["l2", "l1", "min-max", "none"] = "l2"
    encoder_selection: Literal["full", "selective"] = "full"

    temperature: ClassVar[float] = 1

    def idle(self) -> dict[str, str]:
        return (
            self.idle_if("tpl", not self.tpl, "tpl_steps", "tpl_rate")
            | self.idle_if("addition", not self.addition, "delta_add")
            | super().idle()
        )


EitherSettings = FedTAPSettings | LiteralFedTAPSettings
