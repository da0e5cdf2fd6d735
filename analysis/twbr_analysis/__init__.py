"""Statistics, figures and the report, from the parquet tables alone."""

from twbr_analysis.results import Results, load_results

__all__ = ["Results", "load_results"]
