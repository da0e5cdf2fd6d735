# HalfCheetah runs as it did, under a new speed limit. TWBR drops the rows that it fines, or corrects their rewards.
extends: halfcheetah-cluster
shift: {kind: reward}
grid:
  shift.level: [0.25, 0.5, 0.75, 1.0]
  method: [twbr, twbr_relabel, online_only, naive, naive_pooled, naive_kl, keep_prior, oracle]
methods:
  twbr_relabel: {base: twbr, replay.reward: relabel}
