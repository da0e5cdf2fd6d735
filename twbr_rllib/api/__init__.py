"""The algorithm as RLlib's and Tune's users import it: with exports, result tables and population-based training."""
