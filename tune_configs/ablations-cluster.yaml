# The ablations on HalfCheetah, with data from five motor strengths of which one is the target's.
name: ablations-cluster
env: HalfCheetah-v5
data: {recipe: mixed, shift.levels: [0, 0.25, 0.5, 0.75, 1]}
shift: {kind: actuator}
budget: 100000
seeds: 20
methods:
  gated_online_only: {base: online_only, gate.enabled: true}
  gated_naive: {base: naive, gate.enabled: true}
grid:
  shift.level: [0.0, 0.5, 1.0]
  method:
    - online_only
    - gated_online_only
    - naive
    - gated_naive
    - twbr_no_monitor
    - twbr
    - twbr_fixed_anchor
    - twbr_moving_threshold
    - twbr_no_rollouts
    - twbr_paper
    - twbr_fixed_prior
    - twbr_soft
    - twbr_clipped
    - twbr_no_regimes
    - naive_pooled
    - naive_kl
    - keep_prior
    - oracle

audit: {episodes: 3, end_episodes: 20, worst_episodes: 100}
