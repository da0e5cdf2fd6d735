# In three patients of four each drug moves its own marker. The target is of the fourth kind.
extends: small-tasks
env: twbr/Dosing-v0
data: {recipe: mixed, shift.levels: [0, 0, 0, 1]}
shift: {kind: patient, level: 1}
grid:
  method: [twbr, online_only, naive, naive_pooled]
