# An expert's actions are good, but it flew a drone with two thirds of the target's mass.
extends: small-tasks
data: expert
shift: {kind: payload, level: 1}
