# The shipped methods. A method is a set of settings. A sweep file overrides any but those that define the method, which
# twbr_rllib/settings/resolve.py lists.
twbr: {}

# The method as the paper has it: a fixed anchor, no rollouts, and the regimes' multipliers.
twbr_paper:
  kl: {anchor: prior}
  replay: {imagined_mass: 0}
  regimes:
    threshold: [1.1, 0.9, 1, 0.8]
    offline_mass: [1, 1, 1, 0.8]
    exploration: [1, 1.8, 1, 1.8]
    gate_frequency: [1, 1, 1, 1.25]

# Each of the two additions taken away, and a third that has shown no gain.
twbr_fixed_anchor: {base: twbr, kl: {anchor: prior}}
twbr_no_rollouts: {base: twbr, replay: {imagined_mass: 0}}
twbr_moving_threshold: {base: twbr, replay: {adaptive: true}}

# The paper's baselines. They are ungated, like the rivals below; `gate.enabled: true` puts any of them behind the gate.
online_only: {replay: {weight: none}, gate: {enabled: false}, regimes: {enabled: false}}
naive: {replay: {weight: uniform}, gate: {enabled: false}, regimes: {enabled: false}}
naive_pooled: {base: naive, replay: {pooled: true, ramp_steps: 0}}
naive_kl: {base: naive, kl: {anchor: prior, decay: 1}}

# The paper's ablations.
twbr_no_monitor: {base: twbr, gate: {enabled: false}}
twbr_fixed_prior: {base: twbr, prior_choice: {fixed: offline}}
twbr_soft: {base: twbr, replay: {weight: {type: soft}}}
twbr_clipped: {base: twbr, replay: {weight: {type: clipped}}}
twbr_no_regimes: {base: twbr_paper, regimes: {enabled: false}}

# Rivals from the field. docs/baselines.md compares each with its paper.
rlpd:
  base: naive
  networks: {critics: 10}
  learner:
    from_scratch: true
    update_ratio: 20
    actor_every: 20
    critic_subset: 2
    critic_warmup: 0
    warmup_steps: 5000
    entropy: {temperature: 1, target: -0.5}
  kl: {weight: 0}
  replay: {ramp_steps: 0}
wsrl:
  base: online_only
  networks: {critics: 10}
  learner:
    update_ratio: 4
    actor_every: 4
    actor_follows: lowest
    critic_subset: 2
    critic_warmup: 0
    warmup_steps: 5000
    entropy: {temperature: 0.2, target: -1, in_targets: false}
  kl: {weight: 0}
bc_sac:
  base: naive
  learner: {update_ratio: 10, actor_every: 1, critic_warmup: 0, entropy: {temperature: 0.2}, cloning_weight: 0.4}
  kl: {weight: 0}
  replay: {ramp_steps: 0}
bc_par:
  base: bc_sac
  learner: {cloning_weight: 0.2, loss_term: "twbr_rllib.learning.rivals:RepresentationPenalty"}
h2o:
  base: bc_sac
  learner: {cloning_weight: 0, loss_term: "twbr_rllib.learning.rivals:DynamicsAwareCql"}
darc:
  base: naive
  learner: {update_ratio: 10, actor_every: 1, entropy: {temperature: 0.2}}
  kl: {weight: 0}
  replay: {weight: hard, reward: relabel}
  mismatch: {estimator: {type: reward_correction}}

# Controls.
keep_prior: {base: online_only, learner: {update_ratio: 0}}
oracle: {base: twbr, mismatch: {estimator: oracle}}

# The linear algorithm and its baselines. Their returns are discounted, and their threshold is a distance in features.
twbr_linear:
  linear: {enabled: true}
  learner: {discount: 0.9, critic_warmup: 0}
  gate: {discount: 0.9}
  kl: {weight: 0.05}
  replay: {threshold: 0.5, reward: trust, ramp_steps: 0, refresh_every: 100}
  mismatch: {min_rows: 1}
online_only_linear: {base: twbr_linear, replay: {weight: none}, gate: {enabled: false}, regimes: {enabled: false}}
naive_linear: {base: twbr_linear, replay: {weight: uniform}, gate: {enabled: false}, regimes: {enabled: false}}
