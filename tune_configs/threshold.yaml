# From a threshold that admits nothing to one that admits everything, on the ablations' task.
extends: ablations
name: threshold
grid:
  method: [twbr]
  replay.threshold: [0.02, 0.07, 0.14, 0.5, 2.0]
