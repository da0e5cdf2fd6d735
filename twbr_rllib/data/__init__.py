"""Offline datasets: formats, recipes and collection."""
