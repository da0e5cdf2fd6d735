# The costlier rivals on the twelve tasks, each at its own update ratio. Report it together with `odrl`.
extends: odrl
grid:
  method: [wsrl, rlpd, h2o]
