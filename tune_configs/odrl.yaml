# Twelve of ODRL's 80 tasks: three for each body, and three for each kind of shift. They were drawn at random within
# those limits, before any was run. docs/odrl.md says what may be compared with published figures.
data: medium
budget: 20000
seeds: 3
grid:
  env:
    - twbr/odrl-halfcheetah-friction-0.5-v0
    - twbr/odrl-halfcheetah-gravity-0.1-v0
    - twbr/odrl-halfcheetah-morph-thigh-easy-v0
    - twbr/odrl-hopper-gravity-0.1-v0
    - twbr/odrl-hopper-kinematic-footjnt-medium-v0
    - twbr/odrl-hopper-morph-torso-medium-v0
    - twbr/odrl-walker2d-friction-2.0-v0
    - twbr/odrl-walker2d-kinematic-thighjnt-hard-v0
    - twbr/odrl-walker2d-morph-torso-easy-v0
    - twbr/odrl-ant-friction-2.0-v0
    - twbr/odrl-ant-gravity-5.0-v0
    - twbr/odrl-ant-kinematic-hipjnt-medium-v0
  method: [twbr, online_only, bc_sac, bc_par]

audit: {deterministic: true, episodes: 1, confirm_episodes: 2, end_episodes: 10}
