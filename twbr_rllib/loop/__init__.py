"""One fine-tuning run, step by step, for any learner and any source of episodes."""
