"""Transitions, episodes, result rows and the tables that hold them."""
