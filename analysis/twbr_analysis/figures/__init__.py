"""The report's figures: one kind a file."""
