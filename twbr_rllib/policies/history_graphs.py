"""Histories in ONNX."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from twbr_rllib.policies.base import OBSERVATION
from twbr_rllib.policies.graphs import OPSET, input_ports
from twbr_rllib.records.history import ObservationHistory


def history_graph(history: ObservationHistory) -> bytes:
    """One step of `history`, for a program with no Python. Both of its maps are linear, so they are read off it."""
    sizes = {"last_history": history.size, "last_action": history.action_size, OBSERVATION: history.observation_size}
    units = np.split(np.eye(sum(sizes.values()), dtype=np.float32), np.cumsum(list(sizes.values()))[:-1], axis=1)
    maps = {"start": history.start(np.eye(sizes[OBSERVATION], dtype=np.float32)), "advance": history.advance(*units)}
    nodes = [
        helper.make_node("MatMul", [OBSERVATION, "start"], ["started"]),
        helper.make_node("Concat", list(sizes), ["step"], axis=1),
        helper.make_node("MatMul", ["step", "advance"], ["advanced"]),
        helper.make_node("Where", ["is_first", "started", "advanced"], ["history"]),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size]) for name, size in sizes.items()]
    inputs.append(helper.make_tensor_value_info("is_first", TensorProto.BOOL, ["batch", 1]))
    output = helper.make_tensor_value_info("history", TensorProto.FLOAT, ["batch", history.size])
    constants = [numpy_helper.from_array(matrix, name) for name, matrix in maps.items()]
    graph, opsets = helper.make_graph(nodes, "history", inputs, [output], constants), [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, producer_name="twbr-rllib", opset_imports=opsets, ir_version=7).SerializeToString()


def reading_the_present(source: bytes, observation_size: int, history_size: int) -> bytes:
    """The user's model, taking a history of which it is handed the present observation."""
    model = onnx.load_from_string(source)
    port, _ = input_ports(model)
    axes, present, port.name = port.type.tensor_type.shape.dim, port.name, "twbr/history"
    axes[-1].dim_value = history_size
    model.graph.input.sort(key=lambda other: other.name != port.name)  # it has lost the name that marked it
    first = numpy_helper.from_array(np.arange(observation_size, dtype=np.int64))
    model.graph.node.insert(0, helper.make_node("Gather", [port.name, "twbr/present"], [present], axis=len(axes) - 1))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["twbr/present"], value=first))
    return model.SerializeToString()
