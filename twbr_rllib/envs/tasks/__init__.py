"""Small tasks in plain NumPy, on which a whole run of the deep learner takes seconds."""
