"""One step of training or inference, by fatwood and by each of its peers.

Every contender is a process that stays alive. They take turns at short windows, with the others stopped, so that a slow
spell of the machine hits them all. A worker prints a line when it is ready, and then the seconds per call for each line
that it reads; `src/steps.rs` does the same.

Training gathers a fresh shuffled batch, and runs forward, backward and Adam. PyTorch gets its data as floats, its fused
optimizer and, for inference, BatchNorm folded into the convolutions.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from typing import Any

from harness import FATWOOD, PLAIN, SCRATCH, THREADS, TIMER, TUNED, peak_mib, run, seconds_per_call

ROUNDS = 7
AVX2 = {
    "FATWOOD_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Workload:
    model: str
    job: str
    batch: int
    shape: Sequence[int] = (3, 224, 224)
    threads: int = THREADS
    precision: str = "f32"
    avx2: bool = False
    compiled: bool = True

    def __str__(self) -> str:
        return f"{self.model} {self.job}, {'×'.join(map(str, (self.batch, *self.shape)))}"

    def but(self, **changes: Any) -> "Workload":
        """A variant, for which PyTorch compiles nothing: that takes minutes for each."""
        return replace(self, compiled=False, **changes)

    def classes(self) -> int:
        return 10 if self.model in ("mlp", "convnet") else 1000

    def count(self) -> int:
        """Whole batches that fill about as much memory as Fashion-MNIST."""
        channels, height, width = self.shape
        batches = 60_000 * 28 * 28 // max(28 * 28, channels * height * width) // self.batch
        return self.batch * (1 if self.job == "inference" else min(batches, 4) if self.classes() > 10 else batches)

    def peers(self) -> list[str]:
        has = {
            "eager": True,
            "channels-last": self.model != "mlp" and not self.model.startswith(("vit", "dinov2")),
            "compiled": self.compiled,
            "ONNX Runtime": self.job == "inference" and self.precision == "f32" and not self.avx2,
            "OpenVINO": self.job == "inference" and not self.avx2,
        }
        return [peer for peer in has if has[peer]]


MLP = Workload("mlp", "training", 128, (1, 28, 28))
CONVNET = Workload("convnet", "training", 128, (1, 28, 28))


@cache
def export(split: str) -> None:
    run(FATWOOD, "data", "export", "fashion-mnist", "--split", split, "--out", SCRATCH / f"{split}.npz")


def pictures(split: str, count: int, shape: Sequence[int]) -> tuple[Any, Any]:
    """Fashion-MNIST, stretched to `shape` by repeating pixels."""
    import numpy as np
    import torch

    arrays, (channels, height, width) = np.load(SCRATCH / f"{split}.npz"), shape
    images = arrays["images"][:count, None, np.arange(height) * 28 // height][..., np.arange(width) * 28 // width]
    images = torch.from_numpy(np.ascontiguousarray(images.repeat(channels, 1)))
    return images.float().div_(255), torch.from_numpy(arrays["labels"][:count]).long()


def network(name: str, shape: Sequence[int]) -> Any:
    from torch import nn

    channels, height, width = shape
    if name == "mlp":
        first = nn.Linear(channels * height * width, 256)
        return nn.Sequential(nn.Flatten(), first, nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    if name == "convnet":
        return nn.Sequential(
            nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Flatten(), nn.Linear(64 * (height // 4) * (width // 4), 128), nn.ReLU(), nn.Linear(128, 10),
        )  # fmt: skip
    if not name.startswith("resnet"):
        import timm

        if name == "dinov2_small":
            return timm.create_model("vit_small_patch14_dinov2", img_size=height, num_classes=1000, init_values=1.0)
        return timm.create_model(name)
    import torchvision

    return torchvision.models.get_model(name)


def stepper(model: Any, images: Any, labels: Any, compiled: bool = False, bf16: bool = False) -> Callable[[Any], None]:
    """A training step on some rows."""
    import torch

    def plain(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(x), y)

    loss = torch.autocast("cpu")(plain) if bf16 else plain
    loss = torch.compile(loss) if compiled else loss
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step(rows: Any) -> None:
        optimizer.zero_grad(set_to_none=True)
        loss(images.index_select(0, rows), labels[rows]).backward()
        optimizer.step()

    return step


def on_onnxruntime(file: str, images: Any, threads: int, _precision: str) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_free_dimension_override_by_name("batch", len(images))
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: images}
    return lambda: session.run(None, inputs)


def on_openvino(file: str, images: Any, threads: int, precision: str) -> Callable[[], object]:
    import openvino

    model = openvino.Core().read_model(file)
    model.reshape(list(images.shape))
    # Left alone, it computes in bf16 wherever the CPU has that.
    config = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer([images], share_inputs=True, share_outputs=True)


RUNTIMES = {"ONNX Runtime": on_onnxruntime, "OpenVINO": on_openvino}


def peer_call(work: Workload, mode: str) -> Callable[[], object]:
    import torch

    torch.set_num_threads(work.threads)
    torch.set_flush_denormal(True)
    model, (images, labels) = network(work.model, work.shape), pictures("train", work.count(), work.shape)
    if mode in RUNTIMES:
        file = SCRATCH / f"{work}.onnx"
        if not file.exists():
            torch.onnx.export(model.eval(), (images,), file, input_names=["x"], opset_version=20, dynamo=False)
        return RUNTIMES[mode](str(file), images.numpy(), work.threads, work.precision)
    if work.job == "inference" and work.model.startswith("resnet"):
        from torch.fx.experimental.optimization import fuse

        model = fuse(model.eval())
    if mode != "eager" and "channels-last" in work.peers():
        model, images = model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
    if work.job == "training":
        step = stepper(model, images, labels, mode == "compiled", work.precision == "bf16")
        return lambda: step(torch.randint(len(labels), (work.batch,)))
    model = torch.compile(model.eval()) if mode == "compiled" else model.eval()
    torch.set_grad_enabled(False)
    if work.precision == "bf16":
        # Left open, so that the weights are rounded once.
        torch.autocast("cpu").__enter__()
    return lambda: model(images)


class Worker:
    def __init__(self, work: Workload, *command: object) -> None:
        env = TUNED | {"OMP_NUM_THREADS": str(work.threads), "TORCHINDUCTOR_FREEZING": "1"}
        env = (env if command[0] == sys.executable else PLAIN) | (AVX2 if work.avx2 else {})
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(list(map(str, command)), env=env, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.timings: list[float] = []

    def answer(self) -> float:
        assert self.child.stdout
        line = self.child.stdout.readline() or sys.exit(f"{self.child.args!r} failed")
        self.child.send_signal(signal.SIGSTOP)
        return float(line)

    def take_turn(self) -> None:
        self.child.send_signal(signal.SIGCONT)
        print(file=self.child.stdin)
        self.timings.append(self.answer())

    def end(self) -> float:
        """Returns its peak memory in MiB."""
        os.kill(self.child.pid, signal.SIGKILL)
        _, self.child.returncode, usage = os.wait4(self.child.pid, 0)
        return peak_mib(usage)


@dataclass
class Result:
    """Samples a second and peak MiB of each contender, and the rate that the peak for its type would give."""

    rates: dict[str, float]
    memory: dict[str, float]
    ceiling: float

    def peers(self) -> list[str]:
        """The fastest first."""
        return sorted(self.rates.keys() - {"fatwood"}, key=lambda name: -self.rates[name])

    def ratio(self) -> float:
        return self.rates["fatwood"] / self.rates[self.peers()[0]]


def measure(work: Workload) -> Result:
    export("train")
    sizes = ",".join(map(str, (work.classes(), work.batch, work.count(), *work.shape)))
    workers = {
        "peak": Worker(work, TIMER, "peak", work.threads, work.precision),
        "fatwood": Worker(work, TIMER, "steps", work.job, work.model, sizes, work.threads, work.precision),
    }
    try:
        operations = {name: worker.answer() for name, worker in workers.items()}
        # One after another, since two of them may export the same file.
        for peer in work.peers():
            workers[peer] = Worker(work, sys.executable, "-W", "ignore", __file__, json.dumps(astuple(work)), peer)
            workers[peer].answer()
        for _ in range(ROUNDS):
            for worker in workers.values():
                worker.take_turn()
    finally:
        memory = {name: worker.end() for name, worker in workers.items()}
    rates = {name: work.batch / statistics.median(worker.timings) for name, worker in workers.items()}
    ceiling = rates.pop("peak") * operations["peak"] / operations["fatwood"]
    return Result(rates, memory, ceiling)


def figure(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def rows(results: dict[Workload, Result]) -> list[list[str]]:
    lines = [["Workload", "fatwood", "Of peak", "Best peer", "Of peak", "Ratio", "Other peers"]]
    for work, result in results.items():
        rates, (best, *others) = result.rates, result.peers()
        ours, theirs = (f"{rates[name] / result.ceiling:.0%}" for name in ("fatwood", best))
        best, *others = (f"{figure(rates[name])} ({name})" for name in (best, *others))
        lines.append(
            [str(work), figure(rates["fatwood"]), ours, best, theirs, f"{result.ratio():.2f}×", ", ".join(others)]
        )
    return lines


def serve(call: Callable[[], object]) -> None:
    call()
    print(0, flush=True)
    for _ in sys.stdin:
        print(seconds_per_call(call, 1), flush=True)


if __name__ == "__main__":
    serve(peer_call(Workload(*json.loads(sys.argv[1])), sys.argv[2]))
