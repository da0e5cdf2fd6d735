# Hopper and Walker2d under every kind of shift, with each kind of data and each of the paper's baselines.
extends: hopper-walker
name: hopper-walker-cluster
budget: 200000
seeds: 10
grid:
  env: [Hopper-v5, Walker2d-v5]
  shift.kind: [actuator, mass, friction, damping, gravity]
  shift.level: [0.0, 0.5, 1.0]
  data: [medium, expert, mixed]
  method: [twbr, online_only, naive, naive_pooled, naive_kl, oracle]

audit: {episodes: 5}
