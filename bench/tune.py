"""Fine-tuning as a whole process, beside the same job in PyTorch.

timm's pretrained ResNet-18 learns 1,000 Fashion-MNIST PNGs in class folders, resized to 96 pixels, for 3 epochs of
AdamW in batches of 32. It is then scored on 1,000 other PNGs and saved. Inputs and weights are on disk before the
clock starts. Run n uses seed n; FATWOOD_BENCH_SEEDS=3 gives three runs of each instead of one.
"""

import os
import re
import statistics
import sys

from harness import FATWOOD, SCRATCH, THREADS, Finished, main, peer, run, table

MODEL = "timm/resnet18.a1_in1k"
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot"]
PHOTOS, WEIGHTS = SCRATCH / "fashion-folders", SCRATCH / "resnet18"
SIDE, EPOCHS, BATCH = 96, 3, 32
RATES = {"backbone": 1e-2, "none": 1e-3}


def prepare() -> None:
    """Writes the first 100 pictures of each class, and compiles the peer's libraries to bytecode."""
    import numpy as np
    import timm  # noqa: F401
    import torch._dynamo  # noqa: F401
    from huggingface_hub import snapshot_download
    from PIL import Image

    WEIGHTS.unlink(missing_ok=True)
    WEIGHTS.symlink_to(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    for folder, split in (("train", "train"), ("val", "test")):
        run(FATWOOD, "data", "export", "fashion-mnist", "--split", split, "--out", SCRATCH / "split.npz")
        images, labels = (np.load(SCRATCH / "split.npz")[key] for key in ("images", "labels"))
        for label, name in enumerate(CLASSES):
            (PHOTOS / folder / name).mkdir(parents=True, exist_ok=True)
            for row in np.flatnonzero(labels == label)[:100]:
                Image.fromarray(images[row]).save(PHOTOS / folder / name / f"{row}.png")


def pytorch(freeze: str, seed: str) -> None:
    """Channels last and a fused optimizer; a frozen backbone's features are computed once."""
    import timm
    import torch
    from safetensors.torch import save_file
    from torch.utils.data import DataLoader, TensorDataset
    from torchvision import datasets, transforms

    torch.manual_seed(int(seed))
    model = timm.create_model(f"local-dir:{WEIGHTS}", pretrained=True, num_classes=len(CLASSES))
    model = model.to(memory_format=torch.channels_last)
    resize = transforms.Resize(SIDE, transforms.InterpolationMode.BICUBIC)
    normalize = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    steps = transforms.Compose([resize, transforms.ToTensor(), normalize])
    train, val = (datasets.ImageFolder(PHOTOS / split, steps) for split in ("train", "val"))
    learner = model.train(freeze == "none")
    if freeze == "backbone":
        with torch.no_grad():
            rows = [model.forward_head(model.forward_features(x), pre_logits=True) for x, _ in DataLoader(train, BATCH)]
        train, learner = TensorDataset(torch.cat(rows), torch.tensor(train.targets)), model.fc
    optimizer = torch.optim.AdamW(learner.parameters(), lr=RATES[freeze], fused=True)
    for _ in range(EPOCHS):
        for inputs, labels in DataLoader(train, BATCH, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(learner(inputs), labels).backward()
            optimizer.step()
    model.eval()
    with torch.inference_mode():
        right = sum(int((model(inputs).argmax(1) == labels).sum()) for inputs, labels in DataLoader(val, BATCH))
    save_file({key: value.contiguous() for key, value in model.state_dict().items()}, SCRATCH / "tuned.safetensors")
    print(f"validation accuracy: {right / len(val):.2%}")


def fatwood(freeze: str, seed: int) -> Finished:
    """Also checks every file, saves checkpoints and writes the report. Only the last epoch is validated."""
    flags = {
        "model": WEIGHTS,
        "data": PHOTOS,
        "out": SCRATCH / "tuned",
        "freeze": freeze,
        "lr": RATES[freeze],
        "image-size": SIDE,
        "augment": "none",
        "epochs": EPOCHS,
        "validate-every": EPOCHS,
        "batch-size": BATCH,
        "seed": seed,
        "threads": THREADS,
    }
    return run(FATWOOD, "train", "--overwrite", *(f"--{name}={value}" for name, value in flags.items()))


def accuracy(finished: Finished) -> float:
    found = re.search(r"validation accuracy: ([\d.]+)%", finished.output)
    return float(found[1]) if found else sys.exit(f"no accuracy in {finished.output!r}")


def compare() -> None:
    peer(prepare)
    seeds = range(int(os.environ.get("FATWOOD_BENCH_SEEDS", "1")))
    rows = [["Trained", "Program", "Seconds", "Peak MiB", "Accuracy by seed, %", "Speed"]]
    for freeze, trained in (("backbone", "the head"), ("none", "all layers")):
        turns = [(peer(pytorch, freeze, seed), fatwood(freeze, seed)) for seed in seeds]
        baseline = statistics.median(theirs.seconds for theirs, _ in turns)
        for program, runs in zip(("PyTorch", "fatwood"), zip(*turns, strict=True), strict=True):
            seconds, peak = statistics.median(one.seconds for one in runs), max(one.peak_mib for one in runs)
            scores = ", ".join(f"{accuracy(one):.1f}" for one in runs)
            rows.append([trained, program, f"{seconds:.2f}", f"{peak:.0f}", scores, f"{baseline / seconds:.1f}x"])
    table("Fine-tuning ResNet-18 on 1,000 pictures, whole process", rows)


if __name__ == "__main__":
    main(compare, [prepare, pytorch])
