"""The report as files: one self-contained page, and each of its tables and figures."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedtap.analysis.contents import MOST_ROWS, Picture, contents
from fedtap.analysis.effects import sensitivity
from fedtap.analysis.export import to_csv, to_latex, to_markdown, to_text
from fedtap.analysis.figures import render
from fedtap.analysis.findings import cautions, findings
from fedtap.analysis.once import remembering
from fedtap.analysis.tables import differences
from fedtap.results.load import Results

PAGE = "index.html"


@remembering()
def report_files(results: Results) -> dict[str, bytes]:
    """The content of each file by its path, the page last."""
    comparisons = differences(results), sensitivity(results)
    files: dict[str, bytes] = {}
    sections = []
    body: dict[str, object]
    for part in contents(results, *comparisons):
        if isinstance(part, Picture):
            made = {f"figures/{part.name}.{f}": render(part.figure, f) for f in ("png", "pdf")}
            body = {"image": b64encode(made[f"figures/{part.name}.png"]).decode()}
        else:
            made = {
                f"tables/{part.name}.md": to_markdown(part.text).encode(),
                f"tables/{part.name}.tex": to_latex(part.text).encode(),
                f"tables/{part.name}.csv": to_csv(part.data).encode(),
            }
            body = {"cells": to_text(part.text)}
        files |= made
        sections.append({"part": part, "files": list(made), **body})
    environment = Environment(
        loader=PackageLoader("fedtap.analysis", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        scenarios=sorted(results.runs["scenario"].unique()),
        counts=results.runs["status"].value_counts().to_dict(),
        findings=findings(results, *comparisons),
        cautions=cautions(results),
        sections=sections,
        most_rows=MOST_ROWS,
    )
    return files | {PAGE: page.encode()}
