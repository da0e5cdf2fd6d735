"""The report's tables. Each is a data frame of numbers, which becomes CSV as it is, and text for HTML and LaTeX."""

from twbr_analysis.study import Study
from twbr_analysis.tables.compared import compared_tables
from twbr_analysis.tables.measured import measured_tables
from twbr_analysis.tables.recorded import recorded_tables
from twbr_analysis.tables.table import Table


def build_tables(study: Study) -> dict[str, Table]:
    """By name. A table may have no rows."""
    return {table.name: table for table in (*measured_tables(study), *compared_tables(study), *recorded_tables(study))}
