# Each part of TWBR taken away in turn, on data of which half is from the target's type of patient.
extends: personalisation
name: ablations
cases: [{env: twbr/Dosing-v0, shift.kind: patient}]
methods:
  gated_online_only: {base: online_only, gate.enabled: true}
  gated_naive: {base: naive, gate.enabled: true}
grid:
  method:
    # No replay, naive replay and filtered replay, each without and with the gate.
    - online_only
    - gated_online_only
    - naive
    - gated_naive
    - twbr_no_monitor
    - twbr
    # The other ablations, baselines and controls.
    - twbr_fixed_anchor
    - twbr_moving_threshold
    - twbr_no_rollouts
    - twbr_paper
    - twbr_fixed_prior
    - twbr_soft
    - twbr_clipped
    - twbr_no_regimes
    - naive_kl
    - oracle
