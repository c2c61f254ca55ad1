"""Per task: output width, loss, metric, and how its labels flip and scale."""

from typing import TYPE_CHECKING

from fedtap.registry import Registry

if TYPE_CHECKING:
    from fedtap.tasks.base import Task

TASKS: "Registry[Task]" = Registry(
    "task",
    "fedtap.tasks.base:Task",
    {
        "semseg": "fedtap.tasks.segmentation:Segmentation",
        "parts": "fedtap.tasks.segmentation:Parts",
        "sal": "fedtap.tasks.saliency:Saliency",
        "normals": "fedtap.tasks.normals:Normals",
        "edge": "fedtap.tasks.edge:Edge",
        "depth": "fedtap.tasks.depth:Depth",
        "class": "fedtap.tasks.classification:Classification",
    },
)
