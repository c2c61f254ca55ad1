"""Guesses, from the names of files alone, which patterns pair photos with labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedtap.data.division import SPLIT_WORD

PHOTO_WORDS = re.compile(r"image|img|photo|rgb|frame|picture")
LABEL_WORDS = re.compile(r"mask|label|anno|gt|seg|manual|truth|depth|normal|edge|class|sal")
_ENDING = re.compile(r"(?:[_. -](?![^_. -]*\d{3})[A-Za-z][^_. -]*)+$")
_OPENING = re.compile(r"[A-Za-z]+[_ -]?(?=\d)")
_SAMPLES, _MOST_GUESSES = 40, 30


class _Name(NamedTuple):
    """A path taken apart, with `{split}` in place of its split's name."""

    split: str
    folders: tuple[str, ...]
    opening: str
    core: str
    ending: str
    extension: str

    def pattern(self, folders: Sequence[str], opening: bool) -> str:
        name = f"{self.opening * opening}{{id}}{self.ending}.{self.extension.lower()}"
        return "/".join([*folders, name])

    @property
    def looks_like_a_photo(self) -> int:
        text = self.pattern(self.folders, opening=True).lower()
        words = len(PHOTO_WORDS.findall(text)) - 2 * len(LABEL_WORDS.findall(text))
        return 2 * words + text.endswith((".jpg", ".jpeg"))


def guesses(paths: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Pairs of a photos' and a labels' pattern, the likeliest first, and the names of splits."""
    names = _taken_apart(paths)
    alike = defaultdict(list)
    for name in names:
        alike[name.split, name.core].append(name)
    groups = [group for group in alike.values() if len(group) > 1]
    votes = Counter(p for group in groups[:: len(groups) // _SAMPLES + 1] for p in _pairs(group))
    ranked = sorted(votes, key=lambda pair: (-votes[pair], len("".join(pair)), pair))
    return ranked[:_MOST_GUESSES], sorted({group[0].split for group in groups} - {""})


def _taken_apart(paths: Sequence[str]) -> list[_Name]:
    """An ending, such as `_mask`, counts only if a good share of its folder's files have it."""
    names = list(map(_name, paths))
    sizes = Counter(name.folders[:1] for name in names)
    endings = Counter((name.folders[:1], e) for name in names for e in _endings(name))
    for index, name in enumerate(names):
        top = name.folders[:1]
        shared = (e for e in _endings(name) if endings[top, e] >= max(2, sizes[top] / 50))
        ending = next(shared, "")
        core = name.core.removesuffix(ending.replace("{split}", name.split))
        names[index] = name._replace(core=core, ending=ending)
    return names


def _name(path: str) -> _Name:
    folder, _, file = path.rpartition("/")
    stem, _, extension = file.rpartition(".")
    opening = found[0] if (found := _OPENING.match(stem)) else ""
    words = SPLIT_WORD.findall(folder) or SPLIT_WORD.findall(opening)
    split = words[-1] if words else ""
    folders = tuple(_marked(folder, split).split("/")) if folder else ()
    return _Name(split, folders, _marked(opening, split), stem[len(opening) :], "", extension)


def _endings(name: _Name) -> list[str]:
    """The longest comes first."""
    if not (found := _ENDING.search(name.core)):
        return []
    starts = (gap.start() for gap in re.finditer("[_. -]", found[0]))
    return [_marked(found[0][start:], name.split) for start in starts]


def _marked(text: str, split: str) -> str:
    return SPLIT_WORD.sub(lambda word: "{split}" if word[0] == split else word[0], text)


def _pairs(group: Sequence[_Name]) -> Iterator[tuple[str, str]]:
    """The last folders that two files share are part of the id, and the first may be a site."""
    photo = max(group, key=lambda n: (n.looks_like_a_photo, -len(n.pattern(n.folders, True))))
    others = [name for name in group if name != photo]
    others = [n for n in others if n.looks_like_a_photo < photo.looks_like_a_photo] or others
    for label in [name for name in others if name.opening == photo.opening] or others:
        opening = label.opening != photo.opening or "{split}" in photo.opening
        mine, theirs = list(photo.folders), list(label.folders)
        while not opening and mine != theirs and _end_alike(mine, theirs):
            del mine[-1], theirs[-1]
        yield photo.pattern(mine, opening), label.pattern(theirs, opening)
        for at, (own, other) in enumerate(zip(mine, theirs, strict=False)):
            if own == other and "{split}" not in own:
                sited = [[*path[:at], "{site}", *path[at + 1 :]] for path in (mine, theirs)]
                yield photo.pattern(sited[0], opening), label.pattern(sited[1], opening)


def _end_alike(mine: Sequence[str], theirs: Sequence[str]) -> bool:
    return bool(mine and theirs) and mine[-1] == theirs[-1] and "{split}" not in mine[-1]
