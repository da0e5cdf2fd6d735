# What valid data is worth on the small tasks, and what the gate prevents, as the budget grows.
extends: no-shift
seeds: 100
grid:
  budget: [1280, 2560, 5120]
audit: {worst_episodes: 100}
