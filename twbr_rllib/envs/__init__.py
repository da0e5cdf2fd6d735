"""Environments, and continuous shifts of their physics."""
