"""`fedtap list`."""

from fedtap.commands.display import console
from fedtap.config import files
from fedtap.data import SOURCES
from fedtap.methods import METHODS
from fedtap.tasks import TASKS


def list_bundled() -> None:
    out = console()
    for kind in files.FOLDERS:
        out.print(f"{kind.capitalize()}s", style="bold")
        for name, path in files.bundled(kind).items():
            out.print(f"  {name:<28}{files.summary(path)}", soft_wrap=True)
    for heading, registry in (("Methods", METHODS), ("Data sets", SOURCES), ("Tasks", TASKS)):
        out.print(heading, style="bold")
        out.print(f"  {', '.join(registry.bundled)}", soft_wrap=True)
