"""Grids of runs on Ray Tune, tracked in MLflow."""
