# Version 1 wrote `out/` by `twbr run plant.yaml --out out`: as it is, with method=tripping, and with method=ranged,
# each stopped halfway, and with seed=1 to the end. Its paths were then made relative.
env: plant:make
code: [plant.py]
data: ../shelf.npz
priors: {lean: {policy: "plant:lean"}}
budget: 400
networks: {hidden: [8]}
pretrain: {cloning_updates: 100, offline_updates: 10}
mismatch: {hidden: [8], pretrain_updates: 10, updates: 5, min_rows: 20}
replay: {refresh_every: 200, pool_rows: 32, mass: 0}
learner: {batch_size: 16, update_ratio: 0.3, critic_warmup: 0, actor_step_size: 0.01, critic_step_size: 0.03}
collect: {steps: 20}
methods:
  tripping: {base: twbr, env_config: {interlock: true}}
  ranged: {base: twbr, gate: {return_range: [-10, 0], baseline: -9, max_episodes: 20}}
