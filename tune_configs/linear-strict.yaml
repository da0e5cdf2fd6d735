# Offline, the wrong action looks slightly better. On the target it fails with a chance of `shift.level`.
name: linear-strict
env: twbr/StrictCounterexample-v0
env_config: {lump_sum: 10, max_episode_steps: 2} # the good state's whole value at once, at a discount of 0.9
data: {recipe: medium, rows: 40000}
shift: {kind: leak}
budget: 1500
seeds: 5
grid:
  shift.level: [0.0, 0.4]
  method: [twbr_linear, online_only_linear, naive_linear]

gate: {epsilon: 0.9, return_range: [0, 9], episodes: 10, max_episodes: 120, wave: 10}
prior_choice: {episodes: 10}
collect: {steps: 60, episodes: 10}
audit: {episodes: 100, confirm_episodes: 100}
