# Three HalfCheetahs of four are nominal. The target is of the fourth kind.
extends: halfcheetah-cluster
data: {shift.levels: [0, 0, 0, 1]}
shift: {level: 1}
grid:
  shift.kind: [actuator, stiffness]
