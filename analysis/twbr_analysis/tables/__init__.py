"""The report's tables. Each is a data frame of numbers, which becomes CSV as it is, and text for HTML and LaTeX."""

from dataclasses import replace

from twbr_analysis.study import Study
from twbr_analysis.tables.benchmark import benchmark_tables
from twbr_analysis.tables.compared import compared_tables
from twbr_analysis.tables.measured import measured_tables
from twbr_analysis.tables.outcomes import outcome_tables
from twbr_analysis.tables.recorded import recorded_tables
from twbr_analysis.tables.table import Table
from twbr_analysis.wording import FROM_THE_BUDGET

_OF_RETURNS = {"returns", "stability", "gate_risk", "gate_effect", "differences", "head_to_head", "margin", "leads"}
_OF_RETURNS |= {"aggregates", "scales", "scores", "benchmark", "benchmark_means"}


def build_tables(study: Study) -> dict[str, Table]:
    """By name. A table may have no rows."""
    tables = [*measured_tables(study), *compared_tables(study), *benchmark_tables(study)]
    tables += [*outcome_tables(study), *recorded_tables(study)]
    if any(cell.from_budget for cell in study.cells):
        tables = [_qualified(table) if table.name in _OF_RETURNS else table for table in tables]
    return {table.name: table for table in tables}


def _qualified(table: Table) -> Table:
    return replace(table, note=f"{table.note} {FROM_THE_BUDGET}")
