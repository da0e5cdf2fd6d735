# An expert's actions are good, but it flew a drone with two thirds of the target's mass.
extends: small-tasks
data: expert
shift: {kind: payload, level: 1}
budget: 2560 # long enough to converge, since replay that misleads shows in where learning ends
grid:
  method: [twbr, online_only, naive, naive_pooled]
