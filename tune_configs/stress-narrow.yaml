# An expert's rows lie in a narrow region around the waypoint, which is where a downdraught now blows.
extends: small-tasks
data: expert
shift: {kind: local, level: 1}
budget: 2560 # long enough to converge, since replay that misleads shows in where learning ends
grid:
  method: [twbr, online_only, naive, naive_pooled]
