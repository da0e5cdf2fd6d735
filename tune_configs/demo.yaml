# A half-trained policy's data from a pendulum, and a target whose motor is wired backwards (level 1) or not (level 0).
name: demo
env: Pendulum-v1
data: medium
shift: {kind: actuator}
budget: 8000
seeds: 3
grid:
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]

# Sized for a small task, and the same for every method. A reversed motor needs bold exploration to be found out.
networks: {hidden: [64, 64]}
learner: {batch_size: 128, discount: 0.97, actor_every: 1}
pretrain: {cloning_updates: 2000, offline_updates: 4000, action_noise: 0.8}
mismatch: {hidden: [64, 64], pretrain_updates: 2000}
audit: {episodes: 10}
