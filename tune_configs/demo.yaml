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

# Short pretraining, since the task is small.
pretrain: {cloning_updates: 2000, offline_updates: 4000}
mismatch: {hidden: [64, 64], pretrain_updates: 2000}
audit: {episodes: 10}
