# The threshold sweep on HalfCheetah, with fixed and adaptive thresholds.
extends: ablations-cluster
name: threshold-cluster
grid:
  shift.level: [0.0, 0.5, 1.0]
  method: [twbr]
  replay.threshold: [0.02, 0.04, 0.07, 0.14, 0.25, 0.5, 2.0]
  replay.adaptive: [false, true]
