# The tutorial's process plant. Its PID and its log are from clean plates, which stay so (level 0) or foul (level 1).
env: twbr/Pasteuriser-v0
env_config: {fouling: 0}
data: {recipe: medium, rows: 4800}
shift: {kind: fouling}
priors:
  pid: {policy: "twbr_rllib.envs.tasks.pasteuriser:PID"}
limits:
  observations: {0: [72, null], 1: [null, 90]} # the milk and the water, in °C
  action_change: 25
budget: 3000
seeds: 10
grid:
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]

audit: {episodes: 2, confirm_episodes: 10, end_episodes: 20, worst_episodes: 100}
