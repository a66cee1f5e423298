"""Training and inference on the CPU: every network beside its fastest peer. `steps.py` has the method."""

import shutil
import subprocess
import sys
from collections.abc import Callable

from chart import draw
from harness import FATWOOD, SCRATCH, THREADS, Finished, accuracy, main, peer, run, table
from steps import CONVNET, MLP, Workload, export, measure, rows

RESNET = Workload("resnet18", "training", 16)
PHOTO, PHOTOS = (Workload("resnet18", "inference", batch) for batch in (1, 16))
LARGE = [Workload(model, "inference", 1) for model in ("resnet50", "vit_base_patch16_224")]
TRAINED = [RESNET.but(model=model) for model in ("resnet18", "resnet50", "dinov2_small")]
RUN = [work.but(batch=batch) for work in LARGE for batch in (1, 16)]
ALL = [MLP, CONVNET, RESNET, PHOTO, PHOTOS, *LARGE]


def show(title: str, workloads: list[Workload]) -> None:
    table(f"Samples a second, {title}", rows({work: measure(work) for work in workloads}))


def headline() -> None:
    results = {work: measure(work) for work in ALL}
    table(f"Samples a second, {THREADS} threads", rows(results))
    names = ["fatwood", *results[RESNET].peers()]
    table(f"Peak MiB, {RESNET}", [names, [f"{results[RESNET].memory[name]:,.0f}" for name in names]])
    draw({str(work): result.ratio() for work, result in results.items()}, SCRATCH / "speed.svg")


def one_thread() -> None:
    show("1 thread", [work.but(threads=1) for work in ALL])


def other_shapes() -> None:
    shapes = [MLP.but(batch=50, shape=(3, 32, 32)), CONVNET.but(batch=37, shape=(3, 44, 36))]
    show("shapes that nothing was tuned on", [*shapes, PHOTO.but(model="resnet34", batch=3, shape=(3, 160, 208))])


def mobile() -> None:
    models = ("mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny")
    show("networks with depthwise convolutions", [RESNET.but(model=model) for model in models])


def avx2() -> None:
    show("both held to AVX2", [work.but(avx2=True) for work in (MLP, CONVNET, RESNET, PHOTO)])


def large() -> None:
    show("larger networks in f32", [*RUN, *TRAINED, MLP.but()])


def bf16() -> None:
    show("all in bf16", [work.but(precision="bf16") for work in (*RUN, *TRAINED)])


def bf16_accuracy() -> None:
    names = ["f32", "bf16"]
    done = [train("--data", "fashion-mnist", "--precision", name) for name in names]
    table("Test accuracy of the convnet's default run on Fashion-MNIST", [names, [accuracy(run) for run in done]])


def train(*flags: object) -> Finished:
    shutil.rmtree(SCRATCH / "run", ignore_errors=True)
    return run(FATWOOD, "train", "--model", "convnet", "--threads", THREADS, "--out", SCRATCH / "run", *flags)


def cut(count: str) -> None:
    import numpy as np

    arrays = np.load(SCRATCH / "train.npz")
    np.savez(SCRATCH / f"{count}.npz", **{name: arrays[name][: int(count)] for name in ("images", "labels")})


def growth() -> None:
    export("train")
    lines = [["Samples", "Batch", "Other load", "Seconds", "Peak MiB"]]
    for count, batch, load in [(6_000, 128, 0), (60_000, 128, 0), (60_000, 1280, 0), (60_000, 128, 1)]:
        peer(cut, count)
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(load)]
        try:
            done = train("--data", SCRATCH / f"{count}.npz", "--epochs", 1, "--batch-size", batch)
        finally:
            for other in others:
                other.kill()
        lines.append(
            [f"{count:,}", f"{batch:,}", "one core" if load else "", f"{done.seconds:.2f}", f"{done.peak_mib:.0f}"]
        )
    table("Whole process: one epoch of the convnet", lines)


def has_flag(flag: str) -> bool:
    return sys.platform == "linux" and subprocess.run(["grep", "-qw", flag, "/proc/cpuinfo"]).returncode == 0


TABLES: list[Callable[[], None]] = [headline, large, mobile, one_thread, other_shapes, growth]
TABLES += [avx2] * has_flag("avx512f") + [bf16, bf16_accuracy] * has_flag("avx512_bf16")


def compare() -> None:
    for print_table in TABLES:
        print_table()


if __name__ == "__main__":
    main(compare, [*TABLES, cut])
