"""Writes the report beside the results that it describes."""

import os

from fedtap.analysis.report import PAGE, report_files
from fedtap.results.load import load_results
from fedtap.results.store import Store


def write_report(location: str | os.PathLike[str]) -> str:
    """Returns where the page is. No table or figure of an earlier report stays behind."""
    store = Store(location)
    files = report_files(load_results(store.uri))
    for folder in ("figures", "tables"):
        store.remove(f"report/{folder}")
    for name, content in files.items():
        store.write(f"report/{name}", content)
    return f"{store.location}/report/{PAGE}"
