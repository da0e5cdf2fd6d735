# What valid old data is worth, as the budget and the updates a step grow.
extends: small-budget
name: small-budget-cluster
seeds: 20
grid:
  budget: [15000, 20000, 40000, 80000]
  learner.update_ratio: [1, 4]
  method: [twbr, gated_online_only, online_only, naive]
