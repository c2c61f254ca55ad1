"""Data sets, their packed cache, and how clients draw from it."""

from fedtap.data.source import Source
from fedtap.registry import Registry

SOURCES: Registry[Source] = Registry(
    "data set",
    "fedtap.data.source:Source",
    {
        "scenes": "fedtap.data.scenes:Scenes",
        "pascal-context": "fedtap.data.pascal:PascalContext",
        "nyud": "fedtap.data.nyud:Nyud",
        "folder": "fedtap.data.folder:Folder",
        "class-folders": "fedtap.data.class_folders:ClassFolders",
        "idx": "fedtap.data.idx:Idx",
        "cifar10": "fedtap.data.cifar:Cifar10",
        "cifar100": "fedtap.data.cifar:Cifar100",
    },
)
