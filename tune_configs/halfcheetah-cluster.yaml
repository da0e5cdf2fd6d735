# HalfCheetah under every kind of shift, with each kind of data and each of the paper's baselines.
name: halfcheetah-cluster
env: HalfCheetah-v5
budget: 100000
seeds: 10
grid:
  shift.kind: [actuator, mass, friction, damping, gravity]
  shift.level: [0.0, 0.25, 0.5, 0.75, 1.0]
  data: [medium, expert, mixed]
  method: [twbr, online_only, naive, naive_pooled, naive_kl, keep_prior, oracle]

audit: {episodes: 3, end_episodes: 20, worst_episodes: 100}
