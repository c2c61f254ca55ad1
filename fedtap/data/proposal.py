"""Says what a root holds, and proposes the settings that pair its files."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fedtap.data import decode, pairing, split_list, tree
from fedtap.data.division import LISTS, SPLIT_WORD
from fedtap.data.files import extension_of, lines_of
from fedtap.data.layout import Layout
from fedtap.data.pattern import Pattern
from fedtap.errors import InputError

_MOST_ROWS = 12
_MASKS = ("labeltrainid", "labelid", "class", "manual", "truth", "label", "anno", "seg", "gt")
_WORDS = {"depth": ("depth",), "normals": ("normal",), "edge": ("edge", "bound", "contour")}
"""In the paths of each kind of label, the most telling first."""

Paired = set[tuple[str, str]]
"""Samples, each as its split's name and its key."""


def survey(layout: Layout) -> tuple[str, str]:
    """What was found, and the settings to try, if there are any that are not yet in use."""
    paths = tree.files(layout.options.root)
    return _found(layout.options.root, paths), _proposed(layout, paths)


def _found(root: Path, paths: Sequence[str]) -> str:
    def row(path: str) -> tuple[str, str]:
        return "/".join(path.split("/")[:-1][:2]), extension_of(path) * ("." in path)

    counts, examples = Counter(map(row, paths)), {row(path): path for path in reversed(paths)}
    rows = [
        f"  {examples[key]}" + f" and {count - 1} more" * (count > 1)
        for key, count in sorted(counts.most_common(_MOST_ROWS))
    ]
    heading = f"Found under {root}:" if paths else f"There is no file under {root}."
    return "\n".join([heading, *rows, *["  and others"] * (len(counts) > _MOST_ROWS)])


def _proposed(layout: Layout, paths: Sequence[str]) -> str:
    options = layout.options
    images, labels, splits = _best([p for p in paths if extension_of(p) in decode.READABLE])
    if not labels:
        return ""
    paired = max(labels.values(), key=len)
    if "{split}" not in images:
        splits = _lists(options.root, paths, Pattern.parse(images), paired) or ["train", "val"]
    chosen, spare = {"image": images}, list(labels)
    for name, label in sorted(options.labels.items(), key=lambda item: item[1].kind not in _WORDS):
        words = (label.folder or name, *_WORDS.get(label.kind, (*_MASKS, "mask")))
        if spare:
            chosen[name] = min(spare, key=lambda text: (_rank(text, words), -len(labels[text])))
            spare.remove(chosen[name])
    settings = {
        "data.images" if field == "image" else f"data.labels.{field}.path": text
        for field, text in chosen.items()
    }
    names = dict(zip(("train", "val"), splits, strict=True))
    renamed = {f"data.{key}": name for key, name in names.items() if name != getattr(options, key)}
    if not renamed and all(_is_same(layout.patterns[f], text) for f, text in chosen.items()):
        return ""
    arguments = (f"{key}={shlex.quote(text)}" for key, text in (settings | renamed).items())
    return "\n".join(
        [
            f"Going by their names, these settings pair {len(paired)} photos with labels. Check "
            "them, and add them to the command or the scenario:",
            f"  {' '.join(arguments)}",
            *[f"These pair with the photos too: {', '.join(spare[:6])}"] * bool(spare),
        ]
    )


def _best(paths: Sequence[str]) -> tuple[str, dict[str, Paired], list[str]]:
    """The photos' pattern that pairs most files, its labels' patterns, and the two splits."""
    pairs, words = pairing.guesses(paths)
    splits = _train_and_val(words)
    if len(splits) < 2:  # What has one split is divided.
        only = [*splits, *words, ""][0]
        pairs = [(a.replace("{split}", only), b.replace("{split}", only)) for a, b in pairs]

    @cache
    def samples(text: str) -> Paired:
        found: Paired = set()
        with suppress(ValueError):  # A brace or a star in a name makes no pattern.
            whole = Pattern.parse(text)
            stems = [p.rpartition(".")[0] for p in paths if extension_of(p) == whole.extension]
            for split in splits if whole.has("split") else [""]:
                found |= {(split, key) for key in map(whole.of_split(split).key, stems) if key}
        return found

    paired = {pair: samples(pair[0]) & samples(pair[1]) for pair in pairs}
    if not any(paired.values()):
        return "", {}, []
    best = max(pairs, key=lambda pair: (len(paired[pair]), "{site}" not in pair[0]))
    labels = {
        label: own
        for (images, label), own in paired.items()
        if images == best[0] and 10 * len(own) >= len(paired[best])
    }
    return best[0], labels, splits


def _train_and_val(names: Iterable[str]) -> list[str]:
    """As many of the two as there are. `val` is preferred to `test`, which may lack labels."""
    by_word = {
        found[0].lower(): name
        for name in sorted(names, key=len, reverse=True)
        if (found := SPLIT_WORD.search(name.rpartition("/")[2]))
    }
    choices = ("train", "training"), ("val", "valid", "validation", "test", "testing")
    firsts = (next((by_word[w] for w in words if w in by_word), None) for words in choices)
    return list(filter(None, firsts))


def _lists(root: Path, paths: Sequence[str], photos: Pattern, paired: Paired) -> list[str]:
    """The two lists in one folder with the largest share of lines that name a labelled photo."""
    keys = {key for _, key in paired}
    lists = [path for path in paths if extension_of(path) in LISTS and SPLIT_WORD.search(path)]
    shares: dict[tuple[str, ...], float] = {}
    for folder in dict.fromkeys(path.rpartition("/")[0] for path in lists):
        both = _train_and_val(path for path in lists if path.rpartition("/")[0] == folder)
        with suppress(InputError):
            lines = [line for path in both for line in lines_of(root / path)]
            known = sum(split_list.named(line, photos, keys, root)[0] is not None for line in lines)
            if len(both) == 2 and known:
                shares[tuple(both)] = known / len(lines)
    best = max(shares, key=shares.__getitem__, default=())
    return [path if "/" in path else path.removesuffix(".txt") for path in best]


def _rank(text: str, words: Sequence[str]) -> int:
    """A name too short to be told from a part of a word must stand alone."""
    regexes = (re.escape(w) if len(w) > 1 else rf"\b{re.escape(w)}\b" for w in words)
    hits = (at for at, regex in enumerate(regexes) if re.search(regex, text, re.IGNORECASE))
    return next(hits, len(words))


def _is_same(used: Pattern, text: str) -> bool:
    proposed = Pattern.parse(text)
    return used.stem == proposed.stem and used.extension in ("", proposed.extension)
