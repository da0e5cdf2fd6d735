# Data from the nominal Hopper and Walker2d, and a target with the same body (level 0) or a heavier one (level 1).
name: hopper-walker
data: medium
shift: {kind: mass}
budget: 100000
seeds: 3
# Small errors add up over a long horizon, so these thresholds are below the default. Each holds for every level.
cases:
  - {env: Hopper-v5, replay.threshold: 0.02}
  - {env: Walker2d-v5, replay.threshold: 0.07}
grid:
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]

# The same for every method. Bodies that can fall need a long horizon, little noise and small steps.
networks: {hidden: [64, 64]}
learner: {batch_size: 128, discount: 0.997, update_ratio: 0.4, actor_step_size: 0.0003}
pretrain: {action_noise: 0.15}
kl: {weight: 0.1}
collect: {steps: 1000}
gate: {episodes: 6, ratchet: true}
audit: {episodes: 1, end_episodes: 20, worst_episodes: 100}
