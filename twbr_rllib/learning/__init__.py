"""The deep learner: losses, replay, the update step and pretraining."""
