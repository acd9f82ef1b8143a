"""From a session to a GraphDef for inference alone, with its weights as constants."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.grappler import tf_optimizer

from trainer._base.errors import CannotTrain
from trainer.export import _side_effects, _tables

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_PASS_HANDLES = ("Enter", "Switch", "Identity", "RefEnter", "RefSwitch", "RefIdentity")
_ARITHMETIC = ("Add", "Sub", "Mul")
_TAKE_AN_ACTIVATION = (*_ARITHMETIC, "BiasAdd", "Conv2D", "DepthwiseConv2dNative", "FusedBatchNorm", "MatMul")
_KEEP_THE_SCALE = ("Reshape", "Squeeze", "MaxPool", "AvgPool")
_OF_TRAINING = {
    "an input pipeline": (
        "Iterator",
        "OneShotIterator",
        "Queue",
        "FIFOQueue",
        "PaddingFIFO",
        "RandomShuffleQ",
    ),
    "Python code": ("PyFunc", "EagerPyFunc"),
    "chance": ("RandomUniform", "RandomStandardNormal", "TruncatedNormal", "Multinomial"),
}


def node_of(tensor_name: str) -> str:
    return tensor_name.lstrip("^").partition(":")[0]


def frozen(
    session: Any, inputs: list[Any], switches: dict[Any, Any], ends: list[str], _keeps_tables: bool = False
) -> Any:
    """What leads from `inputs` to the nodes `ends`. `switches` become constants."""
    whole = session.graph.as_graph_def()
    for node in whole.node:
        node.ClearField("device")
        for attribute in ("_class", "_output_shapes"):
            node.attr.pop(attribute, None)
        if node.op == "PlaceholderWithDefault":
            _become_identity(node, node.attr["dtype"].type)
    for tensor in inputs:
        _replace(whole, tensor, _placeholder(input_name(tensor), tensor))
    for tensor, value in switches.items():
        _replace(whole, tensor, _constant(input_name(tensor), tf.make_tensor_proto(value, tensor.dtype)))
    bypass_dropout(whole)
    _spell_out_swish(whole)
    changes = _side_effects.remove(whole)
    graph = _needed(whole, ends)
    if any(tensor.dtype.is_floating for tensor in switches):
        _without_chance(graph)
    if not _keeps_tables:
        _tables.make_constant(graph, session)
        graph = _needed(graph, ends)
    _freeze_variables(graph, session)
    if has_branches(graph):
        graph = _without_dead_branches(graph, ends)
    changing = next((node.name for node in graph.node if node.name in changes), None)
    if not has_branches(graph):
        graph = _needed(tf.graph_util.remove_training_nodes(graph, ends), ends, graph)
    variables = {node.name for node in whole.node if node.op in _VARIABLES}
    _refuse_training(graph, [input_name(tensor) for tensor in inputs], variables)
    if changing:
        raise _not_for_inference("a change of a variable", changing)
    return graph


def input_name(tensor: Any) -> str:
    """Of the node that stands for it. One of an operation's several results needs a name of its own."""
    return str(tensor.op.name if len(tensor.op.outputs) == 1 else f"{tensor.op.name}_{tensor.value_index}")


def for_int8(graph: Any) -> None:
    """Work around what 1.14 cannot quantise."""
    # A reshape or pool just after one of these, and a ReLU with nothing to fuse into. A product mends both.
    fixed_range = {node.name for node in graph.node if node.op in ("Softmax", "Sigmoid", "Tanh")}
    uses = Counter(node_of(name) for node in graph.node for name in node.input)
    fusable = {node.name for node in graph.node if node.op in _TAKE_AN_ACTIVATION and uses[node.name] == 1}
    for node in list(graph.node):
        source = node_of(node.input[0]) if node.input else ""
        is_lone_relu = node.op in ("Relu", "Relu6") and source not in fusable
        if is_lone_relu or (node.op in _KEEP_THE_SCALE and source in fixed_range):
            factor = _constant(f"{node.name}/nearly_1", tf.make_tensor_proto(1 - 1e-6))  # 1 would be dropped
            inputs, attributes = [node.input[0], factor.name], {"T": factor.attr["dtype"]}
            product = tf.NodeDef(name=f"{node.name}/rescaled", op="Mul", input=inputs, attr=attributes)
            graph.node.extend([factor, product])
            node.input[0] = product.name
    # A constant of no dimensions.
    operands = {node_of(name) for node in graph.node if node.op in _ARITHMETIC for name in node.input}
    for node in graph.node:
        if node.name in operands and node.op == "Const" and node.attr["dtype"].type == tf.float32:
            shape = node.attr["value"].tensor.tensor_shape
            if not shape.dim:
                shape.dim.add(size=1)


def _placeholder(name: str, tensor: Any) -> Any:
    dtype, shape = (
        tf.AttrValue(type=tensor.dtype.as_datatype_enum),
        tf.AttrValue(shape=tensor.shape.as_proto()),
    )
    return tf.NodeDef(name=name, op="Placeholder", attr={"dtype": dtype, "shape": shape})


def _constant(name: str, value: Any) -> Any:
    attributes = {"dtype": tf.AttrValue(type=value.dtype), "value": tf.AttrValue(tensor=value)}
    return tf.NodeDef(name=name, op="Const", attr=attributes)


def _become_identity(node: Any, dtype: int, source: str | None = None) -> None:
    inputs = [source or node.input[0]]
    node.CopyFrom(
        tf.NodeDef(name=node.name, op="Identity", input=inputs, attr={"T": tf.AttrValue(type=dtype)})
    )


def _replace(graph: Any, tensor: Any, new: Any) -> None:
    for node in graph.node:
        if node.name == new.name:
            node.CopyFrom(new)
            return
    for node in graph.node:
        node.input[:] = [new.name if tensor.name in (name, f"{name}:0") else name for name in node.input]
    graph.node.extend([new])


def bypass_dropout(graph: Any) -> None:
    """With a rate of 0 it still draws its numbers. If the rate is another, the comparison tells."""
    nodes = {node.name: node for node in graph.node}
    for name in nodes:
        scope, found, _ = name.rpartition("/random_uniform/RandomUniform")
        last = nodes.get(f"{scope}/mul_1") or nodes.get(f"{scope}/mul")  # before 1.14, it is the second
        if found and last and last.op == "Mul" and "dropout" in scope.lower():
            for source in nodes[node_of(last.input[0])].input[:1]:
                _become_identity(last, last.attr["T"].type, source)


def _without_chance(graph: Any) -> None:
    """Other kinds of dropout, which a switch has turned off. If it has not, the comparison tells."""
    for node in [node for node in graph.node if node.op == "RandomUniform"]:
        half = _constant(f"{node.name}/half", tf.make_tensor_proto(0.5, node.attr["dtype"].type))
        types = {"T": node.attr["dtype"], "index_type": node.attr["T"]}
        inputs = [node.input[0], half.name, *node.input[1:]]
        half.input.append(f"^{node_of(node.input[0])}")  # so that it is in the same loop or branch
        node.CopyFrom(tf.NodeDef(name=node.name, op="Fill", input=inputs, attr=types))
        graph.node.extend([half])


def _spell_out_swish(graph: Any) -> None:
    """tf.nn.swish is a function of the graph's own, which no other tool reads."""
    for node in [node for node in graph.node if re.fullmatch("swish_f32(_[0-9]+)?", node.op)]:
        floats = {"T": tf.AttrValue(type=tf.float32.as_datatype_enum)}
        gate = tf.NodeDef(name=f"{node.name}/gate", op="Sigmoid", input=node.input[:1], attr=floats)
        node.CopyFrom(tf.NodeDef(name=node.name, op="Mul", input=[node.input[0], gate.name], attr=floats))
        graph.node.extend([gate])


def _needed(graph: Any, ends: list[str], versioned: Any = None) -> Any:
    part = tf.graph_util.extract_sub_graph(graph, ends)
    part.versions.CopyFrom((versioned or graph).versions)
    part.library.CopyFrom((versioned or graph).library)
    if not {each.signature.name for each in part.library.function} & {node.op for node in part.node}:
        part.ClearField("library")
    return part


def _freeze_variables(graph: Any, session: Any) -> None:
    """convert_variables_to_constants breaks a resource variable that is read in a loop or a branch."""
    variables = {each.op.name: each for each in session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}
    types = {}  # of the nodes that gave a variable's handle, and now give its value
    for node in graph.node:
        if node.op in _VARIABLES:
            if node.name not in variables:
                raise CannotTrain(
                    f"The outputs depend on {node.name}, which no checkpoint holds. Name others."
                )
            node.CopyFrom(_constant(node.name, tf.make_tensor_proto(session.run(variables[node.name]))))
            types[node.name] = node.attr["dtype"].type
    passing = [node for node in graph.node if node.op in _PASS_HANDLES]
    while True:
        reached = [node for node in passing if node.name not in types and node_of(node.input[0]) in types]
        if not reached:
            break
        for node in reached:
            node.op = node.op.replace("Ref", "")
            types[node.name] = node.attr["T"].type = types[node_of(node.input[0])]
    for node in list(graph.node):
        if node.op == "ReadVariableOp":
            _become_identity(node, node.attr["dtype"].type)
        elif node.op == "ResourceGather":
            axis = _constant(f"{node.name}/axis", tf.make_tensor_proto(0))
            kept = {
                "Tparams": node.attr["dtype"],
                "Tindices": node.attr["Tindices"],
                "Taxis": axis.attr["dtype"],
            }
            node.CopyFrom(
                tf.NodeDef(name=node.name, op="GatherV2", input=[*node.input[:2], axis.name], attr=kept)
            )
            graph.node.extend([axis])


def has_branches(graph: Any) -> bool:
    return any(node.op == "Switch" for node in graph.node)


def _without_dead_branches(graph: Any, ends: list[str]) -> Any:
    config = tf.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.optimizers.extend(["constfold", "loop", "dependency"] * 2)
    rewriting.min_graph_nodes = -1
    with tf.Graph().as_default():
        tf.import_graph_def(graph, name="")
        meta = tf.train.export_meta_graph()
    meta.collection_def["train_op"].node_list.value.extend(ends)  # so Grappler learns what to keep
    pruned = tf_optimizer.OptimizeGraph(config, meta)
    for node in pruned.node:
        node.ClearField("device")
        node.attr.pop("_output_shapes", None)
    pruned = _needed(pruned, ends, graph)
    _straighten(pruned)
    return _needed(pruned, ends, graph)


def _straighten(graph: Any) -> None:
    """Grappler takes a dead branch away, but may leave the Switch that led to it."""
    nodes = {node.name: node for node in graph.node}

    def is_constant(name: str) -> bool:
        node = nodes[node_of(name)]
        return bool(node.op == "Const" or (node.op == "Identity" and is_constant(node.input[0])))

    used = {name if ":" in name else f"{name}:0" for node in graph.node for name in node.input}
    settled = {
        node.name
        for node in graph.node
        if node.op == "Switch"
        and is_constant(node.input[1])
        and not {f"{node.name}:0", f"{node.name}:1"} <= used
    }
    for node in graph.node:
        node.input[:] = [node_of(name) if name.partition(":")[0] in settled else name for name in node.input]
        if node.name in settled:
            _become_identity(node, node.attr["T"].type)


def _refuse_training(graph: Any, inputs: list[str], variables: set[str]) -> None:
    for node in graph.node:
        if node.op == "Placeholder" and node.name not in inputs:
            raise CannotTrain(
                f"The outputs also depend on the placeholder {node.name}. "
                f"Add it to --inputs; if it is a switch, with its value, as in {node.name}=1."
            )
    for node in graph.node:
        found = next((what for what, ops in _OF_TRAINING.items() if node.op.startswith(ops)), None)
        layer, of_the_batch, _ = node.name.partition("/moments/")
        is_fused = node.op.startswith("FusedBatchNorm")
        if node.attr["is_training"].b if is_fused else of_the_batch and f"{layer}/moving_mean" in variables:
            found = "BatchNorm as in training"
        if found:
            raise _not_for_inference(found, node.name)


def _not_for_inference(cause: str, node: str) -> CannotTrain:
    return CannotTrain(
        f"The outputs depend on {cause} ({node}), so this is no graph for inference. "
        "If the graph has a switch for training, add it to --inputs, as in is_training=false. Otherwise "
        "choose inputs after that operation, or restore the weights into a graph for prediction, and save."
    )
