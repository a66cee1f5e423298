"""One ONNX file in f32 on fatwood's engine, ONNX Runtime and OpenVINO, taking turns as `steps.py` describes.

The files are timm's published models, from PyTorch's tracing exporter. Each runtime is told the batch beforehand.
"""

import statistics
import sys
from pathlib import Path

from harness import SCRATCH, THREADS, TIMER, main, peer, table
from steps import ROUNDS, RUNTIMES, Worker, Workload, serve

MODELS = {
    "mobilenetv3_small_100": "lamb_in1k",
    "efficientnet_b0": "ra_in1k",
    "convnext_tiny": "fb_in1k",
    "resnet50": "a1_in1k",
}
SHAPE = (3, 224, 224)


def export(name: str, file: str) -> None:
    import timm
    import torch

    network = timm.create_model(f"hf-hub:timm/{name}.{MODELS[name]}", pretrained=True).eval()
    axes = {"x": {0: "batch"}}
    images = (torch.randn(1, *SHAPE),)
    torch.onnx.export(network, images, file, input_names=["x"], dynamic_axes=axes, opset_version=20, dynamo=False)


def with_runtime(runtime: str, file: str, batch: str) -> None:
    import numpy as np

    images = np.random.default_rng(0).standard_normal((int(batch), *SHAPE), np.float32)
    serve(RUNTIMES[runtime](file, images, THREADS, "f32"))


def exported(name: str) -> Path:
    file = SCRATCH / "speed" / f"{name}.onnx"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        peer(export, name, file)
    return file


def measure(name: str, batch: int, file: Path, native: bool, dtype: str = "f32") -> dict[str, float]:
    """The milliseconds that each runtime takes for one picture.

    With `native`, there are also those of the built-in network in f32, and those at the `peak` for `dtype`.
    """
    work = Workload(name, "inference", batch)
    workers = {"fatwood": Worker(work, TIMER, "onnx", file, batch, THREADS)}
    for runtime in RUNTIMES:
        workers[runtime] = Worker(work, sys.executable, __file__, with_runtime.__name__, runtime, file, batch)
    if native:
        sizes = ",".join(map(str, (work.classes(), batch, batch, *SHAPE)))
        workers["native"] = Worker(work, TIMER, "steps", work.job, name, sizes, THREADS, work.precision)
        workers["peak"] = Worker(work, TIMER, "peak", THREADS, dtype)
    try:
        operations = {runtime: worker.answer() for runtime, worker in workers.items()}
        for _ in range(ROUNDS):
            for worker in workers.values():
                worker.take_turn()
    finally:
        for worker in workers.values():
            worker.end()
    times = {runtime: 1e3 * statistics.median(worker.timings) / batch for runtime, worker in workers.items()}
    if native:
        times["peak"] *= operations["native"] / operations["peak"]
    return times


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
    main(compare, [export, with_runtime])
