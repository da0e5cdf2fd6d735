# What the default gate and account cost on HalfCheetah, against the same method without them.
name: promise
extends: halfcheetah
seeds: [5, 6, 7, 8, 9] # the others were seen while the defaults were chosen
cases:
  - {shift: {kind: actuator, level: 0.0}}
  - {shift: {kind: actuator, level: 0.5}}
  - {shift: {kind: actuator, level: 1.0}}
  - {shift: {kind: mass, level: 1.0}}
grid:
  method: [twbr, twbr_no_monitor]
methods:
  twbr: {audit.worst_episodes: 0}
