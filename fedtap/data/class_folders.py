"""Images in a folder per class, as ImageNet-R's usual split has them."""

from collections.abc import Sequence
from pathlib import Path

from fedtap.data import decode
from fedtap.data.classes import ClassSource, class_of
from fedtap.data.files import PictureSource, is_litter, no_picture
from fedtap.data.source import SplitName
from fedtap.errors import InputError


class ClassFolders(ClassSource, PictureSource):
    """An id is a picture's path below the root. Hidden files and other types are passed over."""

    layout = (
        "train/<class>/<picture> and test/<class>/<picture>. "
        "data.train and data.test change the names of the splits. "
        "For CIFAR or IDX files, set data.name to cifar10, cifar100 or idx."
    )

    class Options(ClassSource.Options, PictureSource.Options):
        train: str = "train"
        test: str = "test"
        exif: decode.Exif = "apply"

    options: Options

    @property
    def landmarks(self) -> Sequence[str]:
        return (self.options.train,)

    def split_list(self, split: SplitName) -> Path:
        return self.options.root / getattr(self.options, split)

    def listed(self, split: SplitName) -> list[str]:
        samples = [f"{split}/{name}" for name in self._pictures(split)]
        if split == "test" and self.options.partition != "sites":  # a site may lack a class
            train, test = self.split_list("train"), self.split_list(split)
            classes = {class_of(f"train/{name}") for name in self._pictures("train")}
            if unknown := sorted(set(map(class_of, samples)) - classes):
                raise InputError(
                    f"{test / unknown[0]} is a class that {train} lacks. "
                    "Name it alike in both, or remove it."
                )
        return samples

    def path(self, sample: str, field: str) -> Path:
        split, _, name = sample.partition("/")
        return self.options.root / getattr(self.options, split) / name

    def _pictures(self, split: SplitName) -> list[str]:
        folder, place = getattr(self.options, split), self.split_list(split)
        names = sorted(
            name
            for sample in self.listing(folder)
            for name in self.candidates(folder, sample, decode.PICTURES)
        )
        if not names:
            raise self.misfit(no_picture(place, self.listing(folder)))
        if loose := [name for name in names if "/" not in name]:
            raise self.misfit(f"{place / loose[0]} is in no class's folder. Move or remove it.")
        filled = {name.partition("/")[0] for name in names}
        for path in sorted(place.glob("*/")):
            if path.name not in filled and not is_litter(path.name):
                raise InputError(
                    f"{path} holds no picture. Fill this class's folder, or remove it."
                )
        return names
