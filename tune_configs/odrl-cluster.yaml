# ODRL's protocol for offline source data and an online target: all 80 tasks, at the benchmark's own sizes.
data: {recipe: medium, rows: 1000000}
budget: 100000
seeds: 5
audit: {deterministic: true, episodes: 10}
networks: {hidden: [256, 256]}
learner: {batch_size: 256}

# The rivals take the benchmark's settings. TWBR and online-only learning keep their defaults.
methods:
  odrl_bc_sac: &as_published
    base: bc_sac
    learner: {discount: 0.99, polyak: 0.005, actor_step_size: 0.0003, critic_step_size: 0.0003}
  odrl_bc_par: {<<: *as_published, base: bc_par, learner.loss_term.width: 256}
  odrl_h2o: {<<: *as_published, base: h2o, learner.loss_term.width: 256}
  odrl_rlpd: {<<: *as_published, base: rlpd}
  odrl_wsrl: {<<: *as_published, base: wsrl}
grid:
  method: [twbr, online_only, odrl_bc_sac, odrl_bc_par, odrl_h2o, odrl_rlpd, odrl_wsrl]
  env:
    - twbr/odrl-halfcheetah-friction-0.1-v0
    - twbr/odrl-halfcheetah-friction-0.5-v0
    - twbr/odrl-halfcheetah-friction-2.0-v0
    - twbr/odrl-halfcheetah-friction-5.0-v0
    - twbr/odrl-halfcheetah-gravity-0.1-v0
    - twbr/odrl-halfcheetah-gravity-0.5-v0
    - twbr/odrl-halfcheetah-gravity-2.0-v0
    - twbr/odrl-halfcheetah-gravity-5.0-v0
    - twbr/odrl-halfcheetah-kinematic-footjnt-easy-v0
    - twbr/odrl-halfcheetah-kinematic-footjnt-medium-v0
    - twbr/odrl-halfcheetah-kinematic-footjnt-hard-v0
    - twbr/odrl-halfcheetah-kinematic-thighjnt-easy-v0
    - twbr/odrl-halfcheetah-kinematic-thighjnt-medium-v0
    - twbr/odrl-halfcheetah-kinematic-thighjnt-hard-v0
    - twbr/odrl-halfcheetah-morph-thigh-easy-v0
    - twbr/odrl-halfcheetah-morph-thigh-medium-v0
    - twbr/odrl-halfcheetah-morph-thigh-hard-v0
    - twbr/odrl-halfcheetah-morph-torso-easy-v0
    - twbr/odrl-halfcheetah-morph-torso-medium-v0
    - twbr/odrl-halfcheetah-morph-torso-hard-v0
    - twbr/odrl-hopper-friction-0.1-v0
    - twbr/odrl-hopper-friction-0.5-v0
    - twbr/odrl-hopper-friction-2.0-v0
    - twbr/odrl-hopper-friction-5.0-v0
    - twbr/odrl-hopper-gravity-0.1-v0
    - twbr/odrl-hopper-gravity-0.5-v0
    - twbr/odrl-hopper-gravity-2.0-v0
    - twbr/odrl-hopper-gravity-5.0-v0
    - twbr/odrl-hopper-kinematic-footjnt-easy-v0
    - twbr/odrl-hopper-kinematic-footjnt-medium-v0
    - twbr/odrl-hopper-kinematic-footjnt-hard-v0
    - twbr/odrl-hopper-kinematic-legjnt-easy-v0
    - twbr/odrl-hopper-kinematic-legjnt-medium-v0
    - twbr/odrl-hopper-kinematic-legjnt-hard-v0
    - twbr/odrl-hopper-morph-foot-easy-v0
    - twbr/odrl-hopper-morph-foot-medium-v0
    - twbr/odrl-hopper-morph-foot-hard-v0
    - twbr/odrl-hopper-morph-torso-easy-v0
    - twbr/odrl-hopper-morph-torso-medium-v0
    - twbr/odrl-hopper-morph-torso-hard-v0
    - twbr/odrl-walker2d-friction-0.1-v0
    - twbr/odrl-walker2d-friction-0.5-v0
    - twbr/odrl-walker2d-friction-2.0-v0
    - twbr/odrl-walker2d-friction-5.0-v0
    - twbr/odrl-walker2d-gravity-0.1-v0
    - twbr/odrl-walker2d-gravity-0.5-v0
    - twbr/odrl-walker2d-gravity-2.0-v0
    - twbr/odrl-walker2d-gravity-5.0-v0
    - twbr/odrl-walker2d-kinematic-footjnt-easy-v0
    - twbr/odrl-walker2d-kinematic-footjnt-medium-v0
    - twbr/odrl-walker2d-kinematic-footjnt-hard-v0
    - twbr/odrl-walker2d-kinematic-thighjnt-easy-v0
    - twbr/odrl-walker2d-kinematic-thighjnt-medium-v0
    - twbr/odrl-walker2d-kinematic-thighjnt-hard-v0
    - twbr/odrl-walker2d-morph-leg-easy-v0
    - twbr/odrl-walker2d-morph-leg-medium-v0
    - twbr/odrl-walker2d-morph-leg-hard-v0
    - twbr/odrl-walker2d-morph-torso-easy-v0
    - twbr/odrl-walker2d-morph-torso-medium-v0
    - twbr/odrl-walker2d-morph-torso-hard-v0
    - twbr/odrl-ant-friction-0.1-v0
    - twbr/odrl-ant-friction-0.5-v0
    - twbr/odrl-ant-friction-2.0-v0
    - twbr/odrl-ant-friction-5.0-v0
    - twbr/odrl-ant-gravity-0.1-v0
    - twbr/odrl-ant-gravity-0.5-v0
    - twbr/odrl-ant-gravity-2.0-v0
    - twbr/odrl-ant-gravity-5.0-v0
    - twbr/odrl-ant-kinematic-anklejnt-easy-v0
    - twbr/odrl-ant-kinematic-anklejnt-medium-v0
    - twbr/odrl-ant-kinematic-anklejnt-hard-v0
    - twbr/odrl-ant-kinematic-hipjnt-easy-v0
    - twbr/odrl-ant-kinematic-hipjnt-medium-v0
    - twbr/odrl-ant-kinematic-hipjnt-hard-v0
    - twbr/odrl-ant-morph-alllegs-easy-v0
    - twbr/odrl-ant-morph-alllegs-medium-v0
    - twbr/odrl-ant-morph-alllegs-hard-v0
    - twbr/odrl-ant-morph-halflegs-easy-v0
    - twbr/odrl-ant-morph-halflegs-medium-v0
    - twbr/odrl-ant-morph-halflegs-hard-v0
