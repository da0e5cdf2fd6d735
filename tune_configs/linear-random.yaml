# A random MDP with one-hot features. On the target, a fifth of its state-action pairs lead elsewhere.
name: linear-random
env: twbr/RandomLinear-v0
env_config: {states: 5, actions: 3, seed: 0}
data: {recipe: medium, rows: 20000}
shift: {kind: local}
budget: 6000
seeds: 5
grid:
  shift.level: [0.0, 0.8]
  method: [twbr_linear, online_only_linear, naive_linear]

collect: {steps: 240}
audit: {episodes: 20}
