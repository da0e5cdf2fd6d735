"""Fine-tuning through log files: a run that waits, round by round, for episodes that it cannot play itself."""
