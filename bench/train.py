"""Training on Fashion-MNIST: fatwood beside PyTorch at its best.

Every step gathers a fresh shuffled batch of 128, and runs forward, backward and Adam. PyTorch gets its data as
floats, its fused optimizer, and the fastest of eager, channels-last and compiled.
"""

import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import FATWOOD, SCRATCH, THREADS, TIMER, in_turns, main, peer, run, seconds_per_call, table

BATCH = 128
MODES = {"mlp": ["eager", "compiled"], "convnet": ["eager", "channels-last", "compiled"]}


def prepare(name: str, mode: str) -> tuple[Any, Callable[[str], Any]]:
    import numpy as np
    import torch
    from torch import nn

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    layout = torch.contiguous_format if mode == "eager" or name == "mlp" else torch.channels_last
    mlp = [nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)]
    convnet = [
        nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10),
    ]  # fmt: skip

    def split(which: str) -> Any:
        arrays = np.load(SCRATCH / f"{which}.npz")
        images = torch.from_numpy(arrays["images"])[:, None].float().div_(255)
        return images.to(memory_format=layout), torch.from_numpy(arrays["labels"])

    return nn.Sequential(*(mlp if name == "mlp" else convnet)).to(memory_format=layout), split


def stepper(model: Any, mode: str, images: Any, labels: Any) -> Callable[[Any], None]:
    import torch

    def eager(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(x), y)

    loss = torch.compile(eager) if mode == "compiled" else eager
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step(rows: Any) -> None:
        optimizer.zero_grad(set_to_none=True)
        loss(images.index_select(0, rows), labels[rows]).backward()
        optimizer.step()

    return step


def steps(name: str, mode: str) -> None:
    import torch

    model, split = prepare(name, mode)
    step = stepper(model, mode, *split("train"))
    print(seconds_per_call(lambda: step(torch.randint(60_000, (BATCH,)))))


def epoch() -> None:
    import torch

    model, split = prepare("convnet", "channels-last")
    step = stepper(model, "channels-last", *split("train"))
    for rows in torch.randperm(60_000).split(BATCH):
        step(rows)
    images, labels = split("test")
    with torch.no_grad():
        guesses = torch.cat([model(part).argmax(1) for part in images.split(250)])
    print(f"test accuracy: {(guesses == labels).float().mean():.2%}")


def rate(measure: Callable[..., Any], *args: object) -> float:
    return BATCH / float(measure(*args).output)


def compare() -> None:
    for split in ("train", "test"):
        run(FATWOOD, "data", "export", "fashion-mnist", "--split", split, "--out", SCRATCH / f"{split}.npz")

    rows = [["Workload", "fatwood", "PyTorch at its best", "Ratio", "PyTorch's other modes"]]
    for name, modes in MODES.items():
        contenders: dict[str, Callable[[], float]] = {mode: partial(rate, peer, steps, name, mode) for mode in modes}
        rates = in_turns(contenders | {"fatwood": partial(rate, run, TIMER, "train", name, BATCH, THREADS)}, 3)
        ours, (best, *others) = rates["fatwood"], sorted(modes, key=lambda mode: -rates[mode])
        rest = ", ".join(f"{rates[mode]:,.0f} ({mode})" for mode in others)
        rows.append([name, f"{ours:,.0f}", f"{rates[best]:,.0f} ({best})", f"{ours / rates[best]:.2f}×", rest])
    table(f"Samples a second in training, batch {BATCH}, {THREADS} threads", rows)

    shutil.rmtree(SCRATCH / "run", ignore_errors=True)
    flags = f"--model convnet --data fashion-mnist --optimizer adam --lr 0.001 --epochs 1 --threads {THREADS}".split()
    rows = [["", "Seconds", "Peak MiB", "Test accuracy"]]
    for name, done in {
        "fatwood": run(FATWOOD, "train", *flags, "--out", SCRATCH / "run"),
        "PyTorch": peer(epoch),
    }.items():
        rows.append([name, f"{done.seconds:.1f}", f"{done.peak_mib:.0f}", done.output.split()[2]])
    table("Whole process: load, train the convnet for one epoch, test", rows)


if __name__ == "__main__":
    main(compare, [steps, epoch])
