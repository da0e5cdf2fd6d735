# Data from the nominal Hopper and Walker2d, and a target with the same body (level 0) or a heavier one (level 1).
name: hopper-walker
data: medium
shift: {kind: mass}
budget: 40000
seeds: 3
grid:
  env: [Hopper-v5, Walker2d-v5]
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]

# The same for every method. Bodies that can fall need a long horizon, little noise and small steps.
networks: {hidden: [64, 64]}
learner: {batch_size: 128, discount: 0.997, actor_step_size: 0.0003}
pretrain: {action_noise: 0.15}
kl: {weight: 0.1}
collect: {steps: 1000}
gate: {episodes: 4, count: 10, ratchet: true}
audit: {episodes: 1, end_episodes: 20, worst_episodes: 100}
