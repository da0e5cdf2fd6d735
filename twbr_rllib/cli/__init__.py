"""The `twbr` command line: one command a file."""
