"""The user's own images, with one folder of label files per task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from fedtap.data import decode
from fedtap.data.files import PictureSource
from fedtap.data.folder_label import FolderLabel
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
        if self._arrangement == "lists":
            return super().origin(split)
        return str(self.options.root / self._split_folder(self._name(split), self.options.images))

    def ids(self, split: SplitName) -> Sequence[str]:
        self.survey()
        if self._arrangement == "lists":
            return self.listed(split)
        name = self._name(split)
        return [f"{name}/{sample}" for sample in self._samples_below(name)]

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return [self._path(sample, field) for field in fields]

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        arrays = {}
        for field, path in zip(fields, self.files(sample, fields), strict=True):
            with decode.reading(path):
                arrays[field] = (
                    decode.photo(path, self.options.exif, self.options.bits)
                    if field == "image"
                    else self.options.labels[field].read(path, self.options.exif)
                )
        return arrays

    def survey(self) -> None:
        super().survey()
        self.__dict__.pop("_arrangement", None)

    @cached_property
    def _arrangement(self) -> Literal["lists", "split first", "folder first"]:
        root, train, images = self.options.root, self.options.train, self.options.images
        if not self.split_list("train").is_file():
            if (root / train / images).is_dir():
                return "split first"
            if (root / images / train).is_dir():
                return "folder first"
        return "lists"

    def _name(self, split: SplitName) -> str:
        return self.options.train if split == "train" else self.options.val

    def _split_folder(self, split: str, folder: str) -> str:
        return f"{split}/{folder}" if self._arrangement == "split first" else f"{folder}/{split}"

    def _samples_below(self, split: str) -> list[str]:
        folder = self._split_folder(split, self.options.images)
        listed = self.listing(folder)
        samples = sorted(s for s in listed if self.candidates(folder, s, decode.PICTURES))
        if not samples:
            raise self.misfit(f"{self.options.root / folder} is missing or holds no picture.")
        return samples

    def _path(self, sample: str, field: str) -> Path:
        if field == "image":
            folder, suffix, extensions = self.options.images, "", decode.PICTURES
        else:
            declared = self.options.labels[field]
            folder, suffix = declared.folder or field, declared.suffix
            extensions = declared.extensions
        if self._arrangement != "lists":
            split, _, sample = sample.partition("/")
            folder = self._split_folder(split, folder)
        return self.find(folder, sample + suffix, extensions)
