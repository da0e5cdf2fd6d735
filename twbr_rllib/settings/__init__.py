"""Typed settings, validated once before anything runs."""
