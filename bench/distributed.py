"""Two ranks beside one, at a fixed batch for each: fatwood over MPI, and PyTorch's DDP over gloo.

Each rank has one thread and a core of its own. Every step gathers a shuffled batch, and runs forward, backward and
Adam. PyTorch gets its data as floats, channels last, its fused optimizer, and gradients that live in DDP's buckets.
"""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import SCRATCH, TIMER, in_turns, main, peer, run, table

BATCHES = {"convnet": 128, "resnet18": 64}
SIDE = 96
# Bytes a second, and seconds for a message.
NETWORKS = {"10 Gbit/s, 50 µs": (10e9 / 8, 50e-6), "100 Gbit/s, 2 µs": (100e9 / 8, 2e-6)}
# The most that a step sends: its ranges of the gradient, the scores, and whether to stop.
MESSAGES = 15


def write_data() -> None:
    """Fashion-MNIST for the convnet. For resnet18 it is enlarged, with another picture in each colour."""
    import gzip

    import numpy as np
    from PIL import Image

    def read(name: str, header: int) -> Any:
        with gzip.open(f"/usr/share/datasets/fashion-mnist/train-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8)
    np.savez(SCRATCH / "ranks-convnet.npz", images=images[:25_600], labels=labels[:25_600])
    large = np.stack([Image.fromarray(image[0]).resize((SIDE, SIDE)) for image in images[: 3 * 1024]])
    np.savez(SCRATCH / "ranks-resnet18.npz", images=large.reshape(-1, 3, SIDE, SIDE), labels=labels[: 3 * 1024 : 3])


def ddp_rank(name: str, count: int, rank: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[rank]})
    import numpy as np
    import torch
    import torch.distributed as dist
    from steps import CONVNET, network, stepper

    if name == "convnet":
        model = network(name, CONVNET.shape).to(memory_format=torch.channels_last)
    else:
        from torchvision.models import resnet18

        model = resnet18(num_classes=10).to(memory_format=torch.channels_last)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    arrays = np.load(SCRATCH / f"ranks-{name}.npz")
    images = torch.from_numpy(arrays["images"]).float().div_(255).to(memory_format=torch.channels_last)
    dist.init_process_group("gloo", (SCRATCH / "rendezvous").resolve().as_uri(), world_size=count, rank=rank)
    if count > 1:
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    step = stepper(model, images, torch.from_numpy(arrays["labels"]).long())
    torch.manual_seed(rank)

    def seconds_per_step(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            step(torch.randint(len(images), (BATCHES[name],)))
        return (time.perf_counter() - began) / steps

    # DDP settles its buckets in the second step. All ranks must then take the same number of steps.
    steps = torch.tensor(1 + int(0.2 / [seconds_per_step(1) for _ in range(2)][-1]))
    dist.broadcast(steps, 0)
    seconds = statistics.median(seconds_per_step(int(steps)) for _ in range(3))
    dist.destroy_process_group()
    if rank == 0:
        print(seconds, flush=True)


def ddp(name: str, count: str) -> None:
    (SCRATCH / "rendezvous").unlink(missing_ok=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.uname().sysname == "Linux" else "lo0"
    with multiprocessing.get_context("fork").Pool(int(count)) as pool:
        pool.map(partial(ddp_rank, name, int(count)), range(int(count)), chunksize=1)


def efficiency(compute: float, size: int, nodes: int, bandwidth: float, latency: float) -> float:
    """For ring all-reduces, none of which is hidden behind the backward pass."""
    return compute / (compute + 2 * (nodes - 1) * (size / nodes / bandwidth + MESSAGES * latency))


def compare() -> None:
    peer(write_data)
    sizes: dict[str, int] = {}

    def ours(name: str, count: int) -> float:
        launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "core", "-n", count]
        seconds, size = run(
            *launcher, TIMER, "ranks", name, SCRATCH / f"ranks-{name}.npz", BATCHES[name]
        ).output.split()
        sizes[name] = int(size)
        return float(seconds)

    def theirs(name: str, count: int) -> float:
        return float(peer(ddp, name, count).output)

    measured = [["Workload", "1 rank", "2 ranks", "Gain", "PyTorch, 1", "DDP, 2", "Gain", "fatwood over DDP"]]
    projected = [["Workload", "Cores a node", "Compute, ms", "Gradient, MB", "Network", "8 nodes", "64 nodes"]]
    for name, batch in BATCHES.items():
        contenders: dict[str, Callable[[], float]] = {
            f"{who.__name__} {count}": partial(who, name, count) for who in (ours, theirs) for count in (1, 2)
        }
        one, two, their_one, their_two = in_turns(contenders, 3 if name == "convnet" else 1).values()
        row = [f"{name}, batch {batch}" + (f" of 3×{SIDE}×{SIDE}" if name == "resnet18" else "")]
        for alone, together in ((one, two), (their_one, their_two)):
            row += [f"{batch / alone:,.0f}", f"{2 * batch / together:,.0f}", f"{2 * alone / together:.2f}×"]
        measured.append([*row, f"{their_two / two:.2f}×"])
        for cores in (1, 16):
            for network, link in NETWORKS.items():
                gains = [f"{n * efficiency(one / cores, sizes[name], n, *link):.1f}×" for n in (8, 64)]
                projected.append(
                    [name, str(cores), f"{1e3 * one / cores:.1f}", f"{sizes[name] / 1e6:.1f}", network, *gains]
                )
    table("Samples a second in training, with one thread and a fixed batch for each rank", measured)
    table(
        "Projected, not measured: the gain over one node. 16 cores are taken to be 16 times as fast as one.", projected
    )


if __name__ == "__main__":
    main(compare, [write_data, ddp])
