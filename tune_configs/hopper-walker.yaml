# Data from the nominal Hopper and Walker2d, and a target with the same body (level 0) or a heavier one (level 1).
name: hopper-walker
data: medium
shift: {kind: mass}
budget: 100000
seeds: 3
grid:
  env: [Hopper-v5, Walker2d-v5]
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]

audit: {episodes: 1, end_episodes: 20, worst_episodes: 100}
