# An expert's rows lie in a narrow region around the waypoint, which is where a downdraught now blows.
extends: small-tasks
data: expert
shift: {kind: local, level: 1}
