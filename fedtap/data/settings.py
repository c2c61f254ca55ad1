"""The `data` settings that every data set has."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from fedtap.settings import Placement, Settings, UserPath


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the smaller factor first")
    return bounds


Ascending = AfterValidator(_ascending)


class AugmentSettings(Settings):
    scale: Annotated[tuple[PositiveFloat, PositiveFloat], Ascending] = (0.5, 2.0)
    flip: bool = True
    jitter: bool = True


class DataSettings(Settings):
    name: str = "scenes"
    size: tuple[PositiveInt, PositiveInt] = (48, 48)
    """Height and width to which training images are cropped and padded."""
    holdout: float = Field(default=0.1, ge=0, lt=1)
    partition: Literal["equal", "dirichlet", "classes", "sites"] = "equal"
    alpha: PositiveFloat = 0.5
    """Concentration of the Dirichlet partition; smaller is more uneven."""
    classes_per_client: PositiveInt = 2
    imbalance: float = Field(default=0, ge=0, le=5)
    """The standard deviation of the logarithms of the equal partition's sizes."""
    sites: Annotated[UserPath | None, Placement] = None
    """A table that gives each sample's site. If unset, the sites are the root's folders."""
    site_column: str = "site"
    augment: AugmentSettings = AugmentSettings()

    @classmethod
    def _hint(cls, unknown: str) -> str:
        if unknown == "root":
            return "This data set reads no folder; choose one that does with data.name."
        return super()._hint(unknown)
