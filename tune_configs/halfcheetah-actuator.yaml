# Data from the nominal HalfCheetah, and a target with full (level 0) or half (level 1) actuator strength.
name: halfcheetah-actuator
env: HalfCheetah-v5
data: medium
shift: {kind: actuator}
budget: 50000
seeds: 3
audit: {episodes: 3}
grid:
  shift.level: [0.0, 1.0]
  method: [twbr, online_only, naive]
