"""The scenes as a data set."""

from collections.abc import Mapping, Sequence
from math import hypot
from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from fedtap.data.scenes.figure import PARTS
from fedtap.data.scenes.layout import CLASSES, draw_scene
from fedtap.data.scenes.render import View
from fedtap.data.source import Source, SplitName
from fedtap.seeding import generator
from fedtap.tasks.label import Label

EDGE_TOLERANCE = 1.5
"""In pixels: however small the image, an edge that is off by one pixel still matches."""


class Scenes(Source):
    """A sample depends only on `seed`, its split and its index; `size` sets how it is rendered."""

    class Options(Source.Options):
        train_images: PositiveInt = 1000
        test_images: PositiveInt = 200
        seed: NonNegativeInt = 0
        """Chooses the scenes. The run's own seed does not change them."""

    options: Options

    @property
    def labels(self) -> Mapping[str, Label]:
        max_distance = max(Label.max_distance, EDGE_TOLERANCE / hypot(*self.options.size))
        return {
            "semseg": Label("semseg", CLASSES),
            "parts": Label("parts", PARTS),
            "sal": Label("sal"),
            "normals": Label("normals"),
            "edge": Label("edge", max_distance=max_distance),
            "depth": Label("depth"),
        }

    def ids(self, split: SplitName) -> Sequence[str]:
        count = self.options.train_images if split == "train" else self.options.test_images
        return [f"{split}-{index}" for index in range(count)]

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return ()

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        split, index = sample.split("-")
        rng = generator(self.options.seed, f"scenes/{split}", int(index))
        view = View(draw_scene(rng), self.options.size)
        return {
            field: view.image(rng) if field == "image" else getattr(view, field)()
            for field in dict.fromkeys(fields)
        }
