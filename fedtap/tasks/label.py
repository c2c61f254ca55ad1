"""What a data set says about one of its label maps."""

from dataclasses import dataclass

IGNORE = 255
CLASS = "class"
"""The kind of label that gives a whole image one class. It has no map."""


@dataclass(frozen=True)
class Label:
    """The stored array is H×W, and depends on `kind`:

    - `semseg`, `parts`: uint8 class indices; `sal`, `edge`: uint8 0 or 1. `IGNORE` is ignored.
    - `normals`: float16 H×W×3 with x pointing along the row. A zero vector is ignored.
    - `depth`: float32 metres. Zero is ignored.
    """

    kind: str
    """The task that learns this map."""
    classes: tuple[str, ...] = ()
    """Class names by index, for `semseg` and `parts`."""
    max_distance: float = 0.0075
    """For `edge`: how far apart matched pixels may lie, as a share of the image's diagonal."""
    farthest: float = 80.0
    """For `depth`: truth from this many metres on is not scored."""
    truth: str | None = None
    """Another field of the data set to score against, where that is not the training label."""
