# The rivals on HalfCheetah, with no shift and with a severe one, each at its own update ratio.
# Report it together with `halfcheetah`.
extends: halfcheetah
name: rivals
seeds: 3
cases:
  - {shift: {kind: actuator, level: 0.0}}
  - {shift: {kind: actuator, level: 1.0}}
grid:
  method: [rlpd, wsrl, darc]
