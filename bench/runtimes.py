"""One ONNX file in f32 on fatwood's engine, ONNX Runtime and OpenVINO, taking turns as `steps.py` describes.

The files are timm's published models, from PyTorch's tracing exporter. Each runtime is told the batch beforehand.
"""

import os
import statistics
import sys
from pathlib import Path

from harness import SCRATCH, THREADS, TIMER, main, peer, table
from steps import ROUNDS, Worker, Workload, serve

MODELS = {
    "mobilenetv3_small_100": "lamb_in1k",
    "efficientnet_b0": "ra_in1k",
    "convnext_tiny": "fb_in1k",
    "resnet50": "a1_in1k",
}
SHAPE = (3, 224, 224)
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def export(name: str, file: str) -> None:
    import timm
    import torch

    network = timm.create_model(f"hf-hub:timm/{name}.{MODELS[name]}", pretrained=True).eval()
    axes = {"x": {0: "batch"}}
    images = (torch.randn(1, *SHAPE),)
    torch.onnx.export(network, images, file, input_names=["x"], dynamic_axes=axes, opset_version=20, dynamo=False)


def with_onnxruntime(file: str, batch: str) -> None:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_free_dimension_override_by_name("batch", int(batch))
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: np.random.default_rng(0).standard_normal((int(batch), *SHAPE), np.float32)}
    serve(lambda: session.run(None, inputs))


def with_openvino(file: str, batch: str) -> None:
    import numpy as np
    import openvino

    images = np.random.default_rng(0).standard_normal((int(batch), *SHAPE), np.float32)
    model = openvino.Core().read_model(file)
    model.reshape(list(images.shape))
    # Left alone, it computes in bf16 wherever the CPU has that.
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    serve(lambda: request.infer([images], share_inputs=True, share_outputs=True))


def exported(name: str) -> Path:
    file = SCRATCH / "speed" / f"{name}.onnx"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        peer(export, name, file)
    return file


def measure(name: str, batch: int, file: Path, native: bool) -> dict[str, float]:
    """The milliseconds that each runtime takes for one picture, and if asked the `native` network in f32."""
    work = Workload(name, "inference", batch)
    workers = {
        "fatwood": Worker(work, TIMER, "onnx", file, batch, THREADS),
        "ONNX Runtime": Worker(work, sys.executable, __file__, with_onnxruntime.__name__, file, batch),
        "OpenVINO": Worker(work, sys.executable, __file__, with_openvino.__name__, file, batch),
    }
    if native:
        sizes = ",".join(map(str, (work.classes(), batch, batch, *SHAPE)))
        workers["native"] = Worker(work, TIMER, "steps", work.job, name, sizes, THREADS, work.precision)
    try:
        for worker in workers.values():
            worker.answer()
        for _ in range(ROUNDS):
            for worker in workers.values():
                worker.take_turn()
    finally:
        for worker in workers.values():
            worker.end()
    return {runtime: 1e3 * statistics.median(worker.timings) / batch for runtime, worker in workers.items()}


def compare() -> None:
    columns = ["fatwood", "ONNX Runtime", "OpenVINO", "native"]
    lines = [["Model", "Batch", *columns, "Ratio"]]
    for name in MODELS:
        for batch in (1, 16):
            times = measure(name, batch, exported(name), name == "resnet50")
            ratio = min(times["ONNX Runtime"], times["OpenVINO"]) / times["fatwood"]
            cells = [f"{times[column]:.2f}" if column in times else "" for column in columns]
            lines.append([name, str(batch), *cells, f"{ratio:.2f}×"])
    table("Milliseconds for each picture of 224×224", lines)


if __name__ == "__main__":
    os.environ.update(NO_TELEMETRY)
    main(compare, [export, with_onnxruntime, with_openvino])
