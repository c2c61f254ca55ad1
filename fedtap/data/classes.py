"""The base of data sets in which each image has one class."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, PositiveFloat

from fedtap.data.settings import Ascending
from fedtap.data.source import Source
from fedtap.settings import Settings
from fedtap.tasks.label import CLASS, Label

Share = Annotated[float, Field(gt=0, le=1)]


class CropSettings(Settings):
    area: Annotated[tuple[Share, Share], Ascending] = (0.05, 1.0)
    """The share of an image that its random crop covers; [1, 1] crops nothing at random."""
    flip: bool = True

    @property
    def is_random(self) -> bool:
        return self.flip or self.area[0] < 1


class ClassSource(Source):
    """A sample's id is `<split>/<class>/<anything>`, and its only field is `image`."""

    needs = "classes"
    depends_on_size = False

    class Options(Source.Options):
        alpha: PositiveFloat = 1.0
        """Concentration of the clients' shares of a public class."""
        augment: CropSettings = CropSettings()  # type: ignore[assignment]

    @property
    def labels(self) -> Mapping[str, Label]:
        return {CLASS: Label(CLASS)}


def class_of(sample: str) -> str:
    """macOS spells accents in another Unicode form than other systems."""
    return unicodedata.normalize("NFC", sample.split("/")[1])
