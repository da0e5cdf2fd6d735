# A few episodes of one expert gait, which leads through the states where HalfCheetah's motors are now weak.
extends: halfcheetah-cluster
shift: {kind: local}
grid:
  data: [expert]
  data.rows: [5000, 20000]
  shift.level: [0.5, 1.0]
