# Data from the nominal HalfCheetah, and a target with weaker motors or a heavier body.
name: halfcheetah
env: HalfCheetah-v5
data: mixed
budget: 40000
seeds: 5
cases:
  - {shift: {kind: actuator, level: 0.0}}
  - {shift: {kind: actuator, level: 0.25}}
  - {shift: {kind: actuator, level: 0.5}}
  - {shift: {kind: actuator, level: 1.0}}
  - {shift: {kind: mass, level: 1.0}}
grid:
  method: [twbr, online_only, naive]

audit: {episodes: 1, end_episodes: 10}
methods:
  twbr: {audit.worst_episodes: 100} # 100 episodes cost a third of a run, so only the method that promises a floor pays
