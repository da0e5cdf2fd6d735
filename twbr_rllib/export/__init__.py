"""`twbr export`: a run's deployed policy, with its certificate."""
