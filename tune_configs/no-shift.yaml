# The data is all valid. Does it pay on a small budget, and what does the gate cost and prevent?
extends: small-tasks
cases:
  - {env: twbr/Drone-v0, data: medium}
  - {env: twbr/Dosing-v0, data: expert}
grid:
  method: [twbr, online_only, naive, twbr_no_monitor, gated_online_only]
methods:
  gated_online_only: {base: online_only, gate.enabled: true}
