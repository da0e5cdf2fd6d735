"""The shipped sweep files and method presets."""
