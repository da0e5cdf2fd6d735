# The data is from a population of two latent types, and the target is of one of them.
extends: small-tasks
seeds: 20
data: {recipe: mixed, shift.levels: [0, 1]}
shift: {level: 1}
cases:
  - {env: twbr/Dosing-v0, shift.kind: patient}
  - {env: twbr/Drone-v0, env_config.drones: 2, shift.kind: payload}
