"""TWBR as an RLlib algorithm."""
