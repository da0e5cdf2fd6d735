# What the sweeps on Drone and Dosing share: 40 episodes on the target, and their audits.
# On its own it runs Drone with no shift.
env: twbr/Drone-v0
data: mixed
budget: 1280
seeds: 10
grid:
  method: [twbr, online_only, naive]

audit: {episodes: 10, confirm_episodes: 20, end_episodes: 50, worst_episodes: 100}
