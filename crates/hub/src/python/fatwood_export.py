"""Writes a PyTorch model as ONNX, with samples of its inputs and outputs for fatwood to check the file against."""

from __future__ import annotations

import importlib.util
import inspect
import json
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from fatwood_published import published
from torch import Tensor, nn


def tensors_of(output: Any, name: str = "") -> dict[str, Tensor]:
    """The tensors in nested lists and dicts, each named by its path."""
    if isinstance(output, Tensor):
        return {name if name[:1].isalpha() and not name.startswith("input") else f"output_{name}".strip("_"): output}
    if output is None:
        return {}
    if not isinstance(output, (Mapping, list, tuple)):
        raise TypeError(f"the model's output holds a {type(output).__name__}, and ONNX can only give tensors")
    named = output._asdict() if hasattr(output, "_asdict") else output
    found: dict[str, Tensor] = {}
    for key, value in named.items() if isinstance(named, Mapping) else enumerate(named):
        found.update(tensors_of(value, f"{name}_{key}" if name else str(key)))
    return found


class Flat(nn.Module):
    """A model whose output is a tuple of tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensors_of(self.model(*inputs)).values())


def the_model(returned: Any) -> nn.Module:
    """Some entries return their model in a tuple, beside its helpers."""
    parts = returned if isinstance(returned, (tuple, list)) else [returned]
    models = [part for part in parts if isinstance(part, nn.Module)]
    if len(models) != 1:
        raise TypeError(f"the entry returned a {type(returned).__name__}, not one torch.nn.Module")
    return models[0].cpu().eval()


def write_graph(model: nn.Module, inputs: list[Tensor], axes: dict[str, dict[int, str]], path: Path) -> None:
    """`axes` has the inputs, then the outputs. Tracing is quick and needs no onnxscript, so it comes first."""
    names = list(axes)
    options: dict[str, Any] = {"input_names": names[: len(inputs)], "output_names": names[len(inputs) :]}
    has_dynamo = "dynamo" in inspect.signature(torch.onnx.export).parameters
    # The tracer flattens a script's output itself, and cannot follow a call into one.
    flat = model if isinstance(model, torch.jit.ScriptModule) else Flat(model).eval()
    try:
        traced = {**options, "dynamo": False} if has_dynamo else options
        torch.onnx.export(flat, tuple(inputs), str(path), opset_version=17, dynamic_axes=axes, **traced)
    except Exception as error:
        if not has_dynamo or not importlib.util.find_spec("onnxscript"):
            raise
        print(f"tracing failed with {type(error).__name__}, so torch.export is tried")
        batch = torch.export.Dim("batch")
        shapes = tuple({0: batch} if axes[name] else None for name in options["input_names"])
        torch.onnx.export(flat, tuple(inputs), str(path), dynamo=True, dynamic_shapes=(shapes,), **options)


def export(returned: Any, entry: Any, call: dict[str, Any], path: Path, samples_path: Path) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    warnings.simplefilter("ignore", torch.jit.TracerWarning)  # The check finds out whether the trace holds.
    if hasattr(torch.backends, "mha"):
        torch.backends.mha.set_fastpath_enabled(False)  # ONNX has no such fused operator.
    model, shapes, random = the_model(returned), call["input_shapes"], torch.Generator().manual_seed(0)
    batch = shapes[0][0]
    names = ["input"] if len(shapes) == 1 else [f"input_{index}" for index in range(len(shapes))]

    def draw(size: int) -> list[Tensor]:
        return [torch.randn(size if first == batch else first, *rest, generator=random) for first, *rest in shapes]

    def sample(size: int) -> dict[str, dict[str, Tensor]]:
        inputs = draw(size)
        with torch.no_grad():
            outputs = tensors_of(model(*(tensor.clone() for tensor in inputs)))
        if not outputs:
            raise TypeError("the model's output holds no tensor")
        outputs = {name: tensor.float().clone() for name, tensor in outputs.items()}
        return {"inputs": {name: inputs[index] for index, name in enumerate(names)}, "outputs": outputs}

    samples, size = [sample(batch)], batch
    try:
        samples.append(sample(batch + 1))
        size += 1
    except Exception as error:
        print(f"the batch size is fixed at {batch}, as the model refuses another: {error!r}", file=sys.stderr)

    first, last = ({**each["inputs"], **each["outputs"]} for each in (samples[0], samples[-1]))
    if list(first) != list(last):
        raise TypeError("the number of the model's outputs depends on the batch size, which ONNX cannot express")
    axes: dict[str, dict[int, str]] = {name: {} for name in last}
    for name, tensor in last.items():
        for axis, length in enumerate(tensor.shape):
            if first[name].shape[axis : axis + 1] != (length,):
                axes[name][axis] = "batch" if length == size else f"{name}_{axis}"
    # The example is not one of the samples, so a value that the trace takes for a constant will show.
    write_graph(model, draw(size), axes, path)

    if facts := published(model, entry, call):
        tail = onnx.ModelProto()
        tail.metadata_props.add(key="fatwood", value=json.dumps({"format": 1, **facts}))
        with path.open("ab") as file:
            file.write(tail.SerializeToString())  # Protocol Buffers merge when they are joined.
    torch.save({str(index): each for index, each in enumerate(samples)}, samples_path)
