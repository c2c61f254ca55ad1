"""Writes the report beside the results that it describes."""

import os
from collections.abc import Callable

from fedtap.analysis.report import PAGE, report_files
from fedtap.results.derived import replacing
from fedtap.results.load import passed_over, read_results
from fedtap.results.store import Store


def write_report(location: str | os.PathLike[str], tell: Callable[[str], None] = print) -> str:
    """Returns where the page is. No unedited table or figure of an earlier report stays behind."""
    store = Store(location)
    results = read_results([store])
    for remark in passed_over(results):
        tell(remark)
    files = report_files(results)
    page = files.pop(PAGE).decode()
    with replacing(store, "report", tell) as write:
        for name, content in files.items():
            place = write(f"report/{name}", content).removeprefix("report/")
            page = page.replace(f'href="{name}"', f'href="{place}"')
        return f"{store.location}/{write(f'report/{PAGE}', page.encode())}"
