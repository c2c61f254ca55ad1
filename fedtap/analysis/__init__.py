"""From `Results` to tables, figures and the report, with neither torch nor Ray."""

from fedtap.analysis import figures
from fedtap.analysis.choice import leaders, ranking
from fedtap.analysis.effects import sensitivity
from fedtap.analysis.export import layout, to_csv, to_latex, to_markdown
from fedtap.analysis.report import report_files
from fedtap.analysis.stages import by_stage, retention
from fedtap.analysis.tables import (
    by_condition,
    by_state,
    by_task,
    constant,
    cost,
    differences,
    forgetting,
    spread,
)
from fedtap.analysis.variants import finished, superseded, unfinished, varied

__all__ = [
    "by_condition",
    "by_stage",
    "by_state",
    "by_task",
    "constant",
    "cost",
    "differences",
    "figures",
    "finished",
    "forgetting",
    "layout",
    "leaders",
    "ranking",
    "report_files",
    "retention",
    "sensitivity",
    "spread",
    "superseded",
    "to_csv",
    "to_latex",
    "to_markdown",
    "unfinished",
    "varied",
]
