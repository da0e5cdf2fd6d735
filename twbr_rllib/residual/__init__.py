"""Learning a correction to the prior, with a model of the plant for rollouts and for the shield."""
