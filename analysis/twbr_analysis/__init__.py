"""Statistics, figures and the report, from the parquet tables alone. Only the names here are public."""

from twbr_analysis.report import load_tables, write_report
from twbr_analysis.results import Results, load_results

__all__ = ["Results", "load_results", "load_tables", "write_report"]
