"""Training on Fashion-MNIST: fatwood beside PyTorch at its best, by the step and as a whole process."""

import shutil

from harness import FATWOOD, SCRATCH, THREADS, accuracy, main, peer, run, table
from steps import CONVNET, MLP, export, measure, network, pictures, rows, stepper


def epoch() -> None:
    import torch

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    model = network("convnet", CONVNET.shape).to(memory_format=torch.channels_last)
    step = stepper(model, *pictures("train", 60_000, CONVNET.shape))
    for batch in torch.randperm(60_000).split(CONVNET.batch):
        step(batch)
    images, labels = pictures("test", 10_000, CONVNET.shape)
    with torch.no_grad():
        guesses = torch.cat([model(part).argmax(1) for part in images.split(250)])
    print(f"test accuracy: {(guesses == labels).float().mean():.2%}")


def compare() -> None:
    table(f"Samples a second, {THREADS} threads", rows({work: measure(work) for work in (MLP, CONVNET)}))

    export("test")
    shutil.rmtree(SCRATCH / "run", ignore_errors=True)
    flags = f"--model convnet --data fashion-mnist --optimizer adam --lr 0.001 --epochs 1 --threads {THREADS}".split()
    lines = [["", "Seconds", "Peak MiB", "Test accuracy"]]
    for name, done in {
        "fatwood": run(FATWOOD, "train", *flags, "--out", SCRATCH / "run"),
        "PyTorch": peer(epoch),
    }.items():
        lines.append([name, f"{done.seconds:.1f}", f"{done.peak_mib:.0f}", accuracy(done)])
    table("Whole process: load, train the convnet for one epoch, test", lines)


if __name__ == "__main__":
    main(compare, [epoch])
