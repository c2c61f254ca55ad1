"""Tables as a paper shows them, and as Markdown, LaTeX and CSV in which all text stays text."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

MISSING = "–"
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        "↓": r"$\downarrow$",
        "Δ": r"$\Delta$",
        MISSING: "--",
    }
)


def layout(table: pd.DataFrame) -> pd.DataFrame:
    """A long table as text: a row per variant or condition, and `mean ± margin` in each cell."""
    row = table.columns[0]
    seeds = table.groupby(row, sort=False)["seeds"].max()
    cells = [
        estimate(mean, high) + (f" (n={count})" if count < seeds[name] else "")
        for name, mean, high, count in table[[row, "mean", "high", "seeds"]].to_numpy()
    ]
    wide = table.assign(cell=cells).pivot(index=row, columns="column", values="cell")
    wide = wide.reindex(index=seeds.index, columns=table["column"].unique()).fillna(MISSING)
    wide.insert(0, "Seeds", seeds.map(seed_count), allow_duplicates=True)
    wide = wide.rename_axis(index=row.capitalize(), columns=None)
    return wide.reset_index(allow_duplicates=True)


def estimate(mean: float, high: float) -> str:
    return number(mean) if pd.isna(high) else f"{number(mean)} ± {number(high - mean)}"


def seed_count(count: int) -> str:
    return "1, no interval" if count == 1 else str(count)


def number(value: float) -> str:
    """Two decimals, or two digits of a small value."""
    if pd.isna(value):
        return MISSING
    text = f"{value:#.2g}" if 1e-9 < abs(value) < 0.1 else f"{value:z.2f}"
    return re.sub("^-", "−", text)


def to_text(table: pd.DataFrame, escape: Callable[[str], str] = str) -> list[list[str]]:
    """The header and then the rows, each cell on one line."""

    def cell(value: Any) -> str:
        text = number(value) if isinstance(value, float) or pd.isna(value) else str(value)
        return escape(" ".join(text.split()))

    table = _with_named_index(table)
    return [[cell(value) for value in row] for row in [table.columns, *table.astype(object).values]]


def to_markdown(table: pd.DataFrame) -> str:
    header, *rows = to_text(table, lambda text: re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text))
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs the booktabs package."""
    cells = to_text(table, lambda text: text.translate(_LATEX))
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def to_csv(table: pd.DataFrame) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gains an apostrophe."""

    def guard(value: Any) -> Any:
        is_formula = isinstance(value, str) and re.match(r"\s*[-=+@]|[\t\r]", value)
        return f"'{value}" if is_formula else value

    table = _with_named_index(table).astype(object)
    guarded = pd.DataFrame([map(guard, row) for row in table.values], None, table.columns, object)
    return guarded.rename(columns=guard).to_csv(index=False, lineterminator="\r\n")


def _with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index() if any(table.index.names) else table
