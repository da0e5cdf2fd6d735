# An expert's actions are good, but its HalfCheetah was lighter than the target.
extends: halfcheetah-cluster
grid:
  data: [expert]
  shift.kind: [mass, payload]
  shift.level: [0.5, 1.0]
