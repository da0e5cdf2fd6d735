"""TWBR for linear MDPs (sections 5 to 8 of the paper), and test beds whose values are known exactly."""
