"""Which cached images belong to each site, and which of them score it."""

from collections.abc import Callable, Sequence

import numpy as np

from fedtap.data.dataset import Dataset
from fedtap.data.sites import COMMON, Sites, site_of
from fedtap.errors import InputError, suggest
from fedtap.members import Member


class SiteImages:
    def __init__(self, source: Sites, dataset: Dataset) -> None:
        self._source = source
        self._train, self._test = (
            np.array(list(map(site_of, split.ids))) for split in (dataset.train, dataset.test)
        )

    def check(self, members: Sequence[Member], label_of: Callable[[str], str]) -> None:
        for member in members:
            name, label, key = member.name, label_of(member.task), f"tasks.{member.task}.names"
            if name == COMMON or name not in self._source.sites:
                known = [site for site in self._source.sites if site != COMMON]
                raise InputError(f"{key}: there is no site {name}. {suggest(name, known)}")
            if not self._source.site_has(name, "train", label):
                raise InputError(
                    f"{key}: the site {name} has no {label} labels. Add them, or remove it."
                )
            if not (self.has_own_test(name, label) or self.has_own_test(COMMON, label)):
                raise InputError(
                    f"the site {name} has no test images for {label}. Give it some, or provide "
                    f"some for all sites, as the site `{COMMON}`."
                )

    def has_own_test(self, name: str, label: str) -> bool:
        return name in self._source.sites and self._source.site_has(name, "test", label)

    def shares(self, names: Sequence[str], training: np.ndarray) -> list[np.ndarray]:
        return [training[self._train[training] == name] for name in names]

    def scored(self, name: str, label: str, split: str, indices: np.ndarray) -> np.ndarray:
        """A site with test images of its own is scored on its own hold-out too, if it has one."""
        has_own = self.has_own_test(name, label)
        if split == "test":
            return indices[self._test[indices] == (name if has_own else COMMON)]
        if has_own and len(own := indices[self._train[indices] == name]):
            return own
        return indices[np.isin(self._train[indices], self._source.sites_with(label))]
