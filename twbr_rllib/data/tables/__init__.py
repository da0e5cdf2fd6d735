"""Files of named columns, whatever stores them: arrays, parquet or text."""
