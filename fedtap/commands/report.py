"""Writes the report beside the results that it describes."""

import os
import re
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
    with replacing(store, "report", tell, _standing(store)) as write:
        for name, content in files.items():
            place = write(f"report/{name}", content).removeprefix("report/")
            page = page.replace(f'href="{name}"', f'href="{place}"')
        return f"{store.location}/{write(f'report/{PAGE}', page.encode())}"


def _standing(store: Store) -> list[str]:
    """The page that fedtap wrote here before, and the tables and figures that it links to."""
    name = f"report/{PAGE}"
    page = store.read(name).decode(errors="replace") if store.exists(name) else ""
    links = re.findall(r'href="((?:tables|figures)/[^/"]+)"', page)
    return [name, *(f"report/{link}" for link in links)] if "<title>fedtap report" in page else []
