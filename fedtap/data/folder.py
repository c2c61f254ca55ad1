"""The user's own images, with one set of label files per task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from fedtap.data import proposal
from fedtap.data.files import Missing, PictureSource, absence
from fedtap.data.folder_label import FolderLabel, Place
from fedtap.data.folder_splits import Splits, splits_of
from fedtap.data.label_file import LabelFile
from fedtap.data.layout import Layout
from fedtap.data.pattern import Pattern, is_plain
from fedtap.data.source import SplitName
from fedtap.settings import BadKey, Chance
from fedtap.tasks.label import Label


class Folder(PictureSource):
    layout = (
        "images/<id>.jpg and <label folder>/<id>.png, split by train.txt and val.txt, by "
        "images/train/ and images/val/, by train/images/ and val/images/, or not at all. "
        "data.train and data.val change the splits' names. data.images and "
        "data.labels.NAME.path take patterns, such as '{split}/photos/{id}_left.png'."
    )

    class Options(PictureSource.Options):
        labels: dict[str, FolderLabel] = Field(min_length=1)
        images: Place = "images"
        train: str = "train"
        val: str = "val"
        test_share: Chance | None = None
        """Of a set with no split. If unset, it is 0.2, and any sign of a split stops the run."""
        split_seed: NonNegativeInt = 0

        @field_validator("labels")
        @classmethod
        def _image_is_taken(cls, labels: dict[str, Any]) -> dict[str, Any]:
            if "image" in labels:
                raise ValueError("`image` names the photos; give that label another name")
            return labels

        @model_validator(mode="after")
        def _photos_name_the_sites(self) -> Self:
            places = (label.path or label.folder or "" for label in self.labels.values())
            if "{site}" not in self.images and any("{site}" in place for place in places):
                raise BadKey("images", self.images, "it needs {site}, since a label's path has it")
            return self

        @property
        def splits(self) -> dict[SplitName, str]:
            return {"train": self.train, "test": self.val}

    options: Options

    @property
    def labels(self) -> Mapping[str, Label]:
        return {name: declared.label for name, declared in self.options.labels.items()}

    @property
    def landmarks(self) -> Sequence[str]:
        images, train = self.options.images, self.options.train
        if is_plain(images):
            return images, f"{train}/{images}"
        return list(filter(None, [Pattern.parse(images).of_split(train).folder]))

    @property
    def division(self) -> str:
        return self._splits.division

    def split_list(self, split: SplitName) -> Path:
        path = self.options.root / self.options.splits[split]
        is_named = path.suffix.lower() == ".txt" or path.is_file()
        return path if is_named else Path(f"{path}.txt")

    def origin(self, split: SplitName) -> str:
        return self._splits.origin(split)

    def has_split(self, split: SplitName) -> bool:
        return self._splits.has(split)

    def ids(self, split: SplitName) -> Sequence[str]:
        """Asking for the training split takes a new look at the folders, which serves both."""
        if split == "train":
            self.survey()
        return self.listed(split)

    def survey(self) -> None:
        for stale in ("_layout", "_splits"):
            self.__dict__.pop(stale, None)
        super().survey()

    def check_root(self) -> None:
        """Any folder may be right: what it lacks is said together with what it holds."""
        if not self.options.root.is_dir():
            super().check_root()

    def listed(self, split: SplitName) -> list[str]:
        try:
            return self._splits.samples(split)
        except Missing as error:
            raise self._with_proposal(str(error)) from None

    def site(self, sample: str) -> str:
        """What `{site}` stands for in its photo's path."""
        return self._layout.places(sample, "image")[0][1].partition("/")[0]

    def has(self, sample: str, field: str) -> bool:
        if self._layout.path(sample, field):
            return True
        self._layout.refuse_other_formats(sample, field)
        return False

    def path(self, sample: str, field: str) -> Path:
        layout = self._layout
        if path := layout.path(sample, field):
            return path
        layout.refuse_other_formats(sample, field)
        raise self._with_proposal(absence(layout.stems(sample, field)[0], layout.extensions(field)))

    def read_label(self, field: str, file: LabelFile) -> np.ndarray:
        return self.options.labels[field].read(file)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self)

    @cached_property
    def _splits(self) -> Splits:
        return splits_of(self._layout)

    def _with_proposal(self, problem: str) -> Missing:
        found, settings = proposal.survey(self._layout)
        if settings:
            return Missing(f"{problem}\n{found}\n{settings}")
        nearby = "" if self.is_root(self.options.root) else self.nearby_root()
        return Missing(f"{self.misfit(f'{problem} {nearby}'.strip())}\n{found}")
