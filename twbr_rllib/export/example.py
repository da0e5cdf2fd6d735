"""The few lines that run an exported correction on top of the user's controller."""

from typing import Any

from twbr_rllib.records.history import ObservationHistory

_TEMPLATE = '''\
"""Call `corrected(controller)` as each episode starts. The result takes {takes}, and gives the action."""
import os; os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reports to Microsoft by default
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession(os.path.join(os.path.dirname(__file__), "{file}"))

def corrected(controller):
    inputs = {state}
    def act(observation):
        inputs.update(observation=np.float32([observation]){noise})
        inputs.update(command=np.float32(controller(inputs["observation"][{seen}].copy())).reshape(1, -1))
        {results} = session.run({outputs}, inputs)
        return action[0]
    return act
'''


def example(file: str, interface: dict[str, Any], *, has_noise: bool) -> str:
    """`interface` is the certificate's."""
    state_size, action_size, length = interface["state_size"], len(interface["action_low"]), interface["history"]
    present = ObservationHistory.of_size(interface["observation_size"], length, action_size).observation_size
    return _TEMPLATE.format(
        file=file,
        takes="an observation" if length == 1 else "a history from history.onnx",
        seen="0" if length == 1 else f"0, :{present}",
        state=f'{{"state": np.zeros((1, {state_size}), np.float32)}}' if state_size else "{}",
        noise=f", noise=np.float32(np.random.randn(1, {action_size}))" * has_noise,
        results='action, inputs["state"]' if state_size else "[action]",
        outputs='["action", "next_state"]' if state_size else '["action"]',
    )
