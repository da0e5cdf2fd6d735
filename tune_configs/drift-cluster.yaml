# HalfCheetah's motors weaken, or its payload grows, at once or over a quarter of the run.
extends: halfcheetah-cluster
data: {shift.levels: [0, 0.5, 1]}
shift: {level: 0, drift: {to: 1, start: 25000}}
mismatch: {window: 10000}
watch: {enabled: true}
grid:
  shift.kind: [actuator, payload]
  shift.drift.steps: [0, 25000]
