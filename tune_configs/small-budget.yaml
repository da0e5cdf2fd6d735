# No shift, and few steps on the target: does valid old data pay, when both methods are behind the gate?
extends: halfcheetah
name: small-budget
budget: 20000
cases: [{shift: {kind: actuator, level: 0.0}}]
methods:
  twbr: {audit.worst_episodes: 0}
  gated_online_only: {base: online_only, gate.enabled: true}
grid:
  method: [twbr, gated_online_only]
audit: {episodes: 3}
