"""The user's own images, with one folder of label files per task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from fedtap.data import decode
from fedtap.data.files import PictureSource
from fedtap.data.folder_label import FolderLabel
from fedtap.data.label_file import LabelFile
from fedtap.data.source import SplitName
from fedtap.tasks.label import Label


class Folder(PictureSource):
    """An id is a path below `images`, after the split's name if splits are sub-folders."""

    layout = (
        "images/<id>.jpg and <label folder>/<id>.png, split by train.txt and val.txt, by "
        "images/train/ and images/val/, or by train/images/ and val/images/. "
        "data.images, data.train and data.val change these names."
    )

    class Options(PictureSource.Options):
        labels: dict[str, FolderLabel] = Field(min_length=1)
        images: str = "images"
        train: str = "train"
        val: str = "val"

        @field_validator("labels")
        @classmethod
        def _image_is_taken(cls, labels: dict[str, Any]) -> dict[str, Any]:
            if "image" in labels:
                raise ValueError("`image` names the photos; give that label another name")
            return labels

    options: Options

    @property
    def labels(self) -> Mapping[str, Label]:
        return {name: declared.label for name, declared in self.options.labels.items()}

    @property
    def landmarks(self) -> Sequence[str]:
        return (self.options.images, f"{self.options.train}/{self.options.images}")

    def split_list(self, split: SplitName) -> Path:
        name = self._name(split)
        return self.options.root / (name if name.lower().endswith(".txt") else f"{name}.txt")

    def origin(self, split: SplitName) -> str:
        photos = self.options.root / self._photos(split)
        return str(photos) if self._nesting else super().origin(split)

    def has_split(self, split: SplitName) -> bool:
        return Path(self.origin(split)).exists()

    def listed(self, split: SplitName) -> list[str]:
        self.__dict__.pop("_nesting", None)  # The folders may have been rearranged.
        if not self._nesting:
            return super().listed(split)
        folder = self._photos(split)
        samples = [s for s in self.listing(folder) if self.candidates(folder, s, decode.PICTURES)]
        if not samples:
            raise self.misfit(f"{self.origin(split)} is missing or holds no picture.")
        return [f"{self._name(split)}/{sample}" for sample in sorted(samples)]

    def path(self, sample: str, field: str) -> Path:
        folder, suffix, extensions = self.options.images, "", decode.PICTURES
        if declared := self.options.labels.get(field):
            folder, suffix = declared.folder or field, declared.suffix
            extensions = declared.extensions
        if self._nesting:
            split, _, sample = sample.partition("/")
            folder = self._nesting.format(split=split, folder=folder)
        return self.find(folder, sample + suffix, extensions)

    def read_label(self, field: str, file: LabelFile) -> np.ndarray:
        return self.options.labels[field].read(file)

    @cached_property
    def _nesting(self) -> str:
        """Where a split's part of a folder lies. It is empty if lists give the splits."""
        if self.split_list("train").is_file():
            return ""
        for split in (self.options.train, self.options.val):  # a site may hold test images alone
            for nesting in ("{split}/{folder}", "{folder}/{split}"):
                if (
                    self.options.root / nesting.format(split=split, folder=self.options.images)
                ).is_dir():
                    return nesting
        return ""

    def _name(self, split: SplitName) -> str:
        return self.options.train if split == "train" else self.options.val

    def _photos(self, split: SplitName) -> str:
        return self._nesting.format(split=self._name(split), folder=self.options.images)
