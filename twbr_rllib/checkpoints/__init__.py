"""A run as bytes that every later release can open."""
