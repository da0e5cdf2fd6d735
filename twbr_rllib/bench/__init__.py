"""`twbr bench`: our speed beside the peers', as ratios from one run."""
