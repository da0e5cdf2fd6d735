# The rivals at their own update ratios, beside TWBR, each as published and behind the gate.
name: rivals-cluster
env: HalfCheetah-v5
data: mixed
budget: 100000
seeds: 10
grid:
  shift.kind: [actuator, mass]
  shift.level: [0.0, 0.5, 1.0]
  method: [twbr, rlpd, wsrl, bc_sac, darc, gated_rlpd, gated_wsrl]
methods:
  gated_rlpd: {base: rlpd, gate.enabled: true}
  gated_wsrl: {base: wsrl, gate.enabled: true}

audit: {episodes: 3, end_episodes: 20, worst_episodes: 100}
