"""A tiny robot that knows only onnxruntime and CSV files: a cart that should stay at 0.

The tests' learner does too few updates to improve. So the cart pays each round's candidate a bonus that grows with the
round, which makes it really better than the policies before it.
"""

import csv
import os
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

STEPS = 30
BONUS = 1000  # a step, for each round
HEADER = ["episode", "time", "obs_0", "obs_1", "action", "reward"]
SETTINGS = """\
env: {action_low: [-1], action_high: [1], max_episode_steps: 30}
data: old.csv
priors: {cloned: {}}
gate: {share: 0.5}
prior_choice: {episodes: 4}
networks: {hidden: [8]}
learner: {batch_size: 16, update_ratio: 0.1, critic_warmup: 0}
pretrain: {cloning_updates: 50, offline_updates: 10}
mismatch: {members: 2, hidden: [8], pretrain_updates: 10}
replay: {weight: none}
"""


def drive(act, number, *, start=None, bonus=0, motor_lag=0, sample_time=0.1):
    """An episode's rows. `act` takes the step and the observations so far."""
    label = number if start is None else start
    rng = np.random.default_rng(label)
    position, speed, observations, rows, sent = rng.normal(), 0.0, [], [], [0.0] * motor_lag
    for step in range(STEPS):
        observations.append([position, speed])
        sent.append(float(act(step, observations)))
        rows.append([label, step * sample_time, position, speed, sent[-1], bonus - position**2])
        speed = 0.7 * speed + 0.2 * sent[step] + 0.01 * rng.normal()
        position += 0.3 * speed
    return rows


def write_old_data(folder):
    rng = np.random.default_rng(0)

    def act(step, observations):
        return np.clip(-observations[-1][0] + 0.3 * rng.normal(), -1, 1)

    write(folder / "old.csv", [drive(act, 1000 + number) for number in range(12)])
    (folder / "cart.yaml").write_text(SETTINGS)


def read_plan(folder):
    with (Path(folder) / "plan.csv").open() as file:
        return [line | {"folder": Path(folder)} for line in csv.DictReader(file)]


def bonus_of(line):
    """By the first round that handed its policy out."""
    folder, graph = line["folder"], (line["folder"] / line["policy"]).read_bytes()
    rounds = (int(path.parent.name) for path in folder.parent.glob("*/*.onnx") if path.read_bytes() == graph)
    return 0 if line["policy"].startswith("prior") else BONUS * min(rounds)


def play(line, *, noise_scale=1, stale=0, **physics):
    """One line of a plan. The policy sees the observation of `stale` steps ago."""
    folder = line["folder"]
    policy = onnxruntime.InferenceSession(folder / line["policy"])
    noise = np.loadtxt(folder / line["noise"], np.float32, delimiter=",", ndmin=2) if line["noise"] else None
    history = onnxruntime.InferenceSession(folder / "history.onnx") if (folder / "history.onnx").exists() else None
    last = {"last_history": np.zeros((1, policy.get_inputs()[0].shape[1]), np.float32)}
    last["last_action"] = np.zeros((1, 1), np.float32)

    def act(step, observations):
        seen = np.float32([observations[max(0, step - stale)]])
        if history:
            [seen] = history.run(None, {"observation": seen, "is_first": np.array([[step == 0]]), **last})
        inputs = {"observation": seen} | ({} if noise is None else {"noise": noise_scale * noise[step : step + 1]})
        [action] = policy.run(["action"], inputs)
        last.update(last_history=seen, last_action=action)
        return action[0, 0]

    return drive(act, int(line["episode"]), **{"bonus": bonus_of(line)} | physics)


def write(path, episodes, digits=".6f", header=HEADER):
    with Path(path).open("w", newline="") as file:
        rows = ([row[0], *(format(number, digits) for number in row[1:])] for episode in episodes for row in episode)
        csv.writer(file).writerows([header, *rows])
    return path
