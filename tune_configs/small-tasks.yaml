# What the sweeps on Drone and Dosing share: 40 episodes on the target, and one learner setting for every method.
# On its own it runs Drone with no shift.
env: twbr/Drone-v0
data: mixed
budget: 1280
seeds: 10
grid:
  method: [twbr, online_only, naive]

networks: {hidden: [64, 64]}
learner: {batch_size: 128, discount: 0.9, update_ratio: 4, critic_warmup: 200, polyak: 0.02}
kl: {weight: 0.004}
pretrain: {cloning_updates: 1000, offline_updates: 2000}
mismatch: {hidden: [64, 64], pretrain_updates: 4000}
# A distance is a hard reward to fit near zero, so the default reward threshold would drop valid rows.
replay: {ramp_steps: 100, refresh_every: 256, pool_rows: 8192, reward_threshold: 0.25}
prior_choice: {episodes: 8}
gate: {episodes: 5}
audit: {episodes: 10, confirm_episodes: 20, end_episodes: 50, worst_episodes: 100}
