# The shipped methods. A method is a set of settings, and any setting in a sweep file overrides it.
twbr: {}
online_only: {replay: {weight: none}, gate: {enabled: false}, regimes: {enabled: false}}
naive: {replay: {weight: uniform}, gate: {enabled: false}, regimes: {enabled: false}}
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
