"""Statistics, figures and the report, from the parquet tables alone."""
