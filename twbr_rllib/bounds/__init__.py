"""Confidence bounds and sequential tests on episode returns."""
