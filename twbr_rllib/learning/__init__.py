"""The deep learner. Start at deep.py, which wires the other files together."""
