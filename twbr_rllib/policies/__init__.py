"""Policies as plain descriptions that any process can run."""
