import csv
from io import StringIO

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from fedtap import analysis


def test_layout_marks_missing_cells_and_fewer_seeds():
    rows = [("a", "x", 1.0, 1.5, 3), ("a", "y", -0.004, None, 1), ("b", "x", 2.0, 2.25, 2)]
    table = pd.DataFrame(rows, columns=["variant", "column", "mean", "high", "seeds"])
    assert analysis.to_markdown(analysis.layout(table)).splitlines() == [
        "| Variant | Seeds | x | y |",
        "| --- | --- | --- | --- |",
        "| a | 3 | 1.00 ± 0.50 | −0.0040 (n=1) |",
        "| b | 2 | 2.00 ± 0.25 | – |",
    ]


def test_markdown_shows_names_as_typed():
    name = r"<b>a|b</b> *c* [d](e) `f` &amp; \ _g_ ~~h~~"
    markdown = analysis.to_markdown(pd.DataFrame({"name": [name]}))
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(markdown)
    _, cell = [token.children for token in tokens if token.type == "inline"]
    assert [(part.type, part.content) for part in cell] == [("text", name)]


def test_latex_shows_names_as_typed():
    table = pd.DataFrame({"Δm": ["[a_b]\n\n\\input{x} 5% & $#^~"], "n": [-1.5]})
    lines = analysis.to_latex(table).splitlines()
    assert lines[2] == r"$\Delta$m & n \\"
    assert lines[4] == (
        r"{[}a\_b{]} \textbackslash{}input\{x\} 5\% \& \$\#\textasciicircum{}\textasciitilde{}"
        r" & $-$1.50 \\"
    )


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_csv_disarms_formulas_and_keeps_numbers(name):
    table = pd.DataFrame({name: [name], "value": [-1 / 3], "seeds": [3]})
    header, row = csv.reader(StringIO(analysis.to_csv(table), newline=""))
    assert header[0] == row[0] == f"'{name}"
    assert (float(row[1]), row[2]) == (-1 / 3, "3")
