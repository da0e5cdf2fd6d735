# HalfCheetah's motors weaken only while its back hip is bent. Every other recorded step is still exact.
extends: halfcheetah-cluster
shift: {kind: local}
grid:
  shift.level: [0.25, 0.5, 0.75, 1.0]
