# The rivals on HalfCheetah, with no shift and with a severe one. Report it together with `halfcheetah`.
extends: halfcheetah
name: rivals
seeds: 3
cases:
  - {shift: {kind: actuator, level: 0.0}}
  - {shift: {kind: actuator, level: 1.0}}
grid:
  method: [rlpd, wsrl, darc]

# As many updates as TWBR gets. `rivals-cluster` gives each its own, higher ratio.
learner: {update_ratio: 5, actor_every: 2}
