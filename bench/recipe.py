"""The accuracy of the default recipe, with timm's pretrained ResNet-18.

Each seed draws 100 Fashion-MNIST pictures of each class to train on, and 300 others to test on, and is the run's
seed too. With FATWOOD_BCCD, as for `copies.py`, it is also compared with timm's own transforms on cells.
"""

import os
import re
import shutil

import numpy as np
from copies import CLASSES as CELL_CLASSES
from copies import cells, write
from harness import FATWOOD, SCRATCH, THREADS, accuracy, main, peer, run, table
from PIL import Image
from tune import CLASSES, MODEL

DATA = SCRATCH / "recipe"
SEEDS, CELL_SIDE, EPOCHS = (100, 101, 102), 64, 15


def ours(data: str, side: int, seed: int) -> list[str]:
    """The accuracy in validation and in the test."""
    flags = f"--model hf:{MODEL} --image-size {side} --seed {seed} --threads {THREADS} --overwrite".split()
    done = run(FATWOOD, "train", *flags, "--data", DATA / data, "--out", DATA / f"run-{data}")
    return re.findall(r"accuracy: ([\d.]+%)", done.output)


def clothes() -> None:
    run(FATWOOD, "data", "export", "fashion-mnist", "--out", SCRATCH / "clothes.npz")
    arrays = dict(np.load(SCRATCH / "clothes.npz"))
    rows = [["Seed", "Validation", "Test"]]
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        shutil.rmtree(DATA / "clothes", ignore_errors=True)
        for label, name in enumerate(CLASSES):
            drawn = random.permutation(np.flatnonzero(arrays["labels"] == label))
            for split, chosen in (("train", drawn[:100]), ("test", drawn[100:400])):
                for row in chosen:
                    write(Image.fromarray(arrays["images"][row]), DATA / "clothes" / split / name / f"{row}.png")
        rows.append([str(seed), *ours("clothes", 96, seed)])
        print(*rows[-1], flush=True)
    table("1,000 Fashion-MNIST pictures at 96 pixels", rows)


def timms(seed: str) -> None:
    """On the samples that fatwood trained on: timm's crop, flip and colour jitter, AdamW, and one cycle."""
    import timm
    import torch
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    torch.manual_seed(int(seed))
    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True, num_classes=len(CELL_CLASSES))
    model = model.to(memory_format=torch.channels_last)
    config = timm.data.resolve_data_config({"input_size": (3, CELL_SIDE, CELL_SIDE)}, model=model)
    held = set((DATA / "run-cells/held-out.txt").read_text().splitlines())
    steps = timm.data.create_transform(**config, is_training=True)
    train = DataLoader(ImageFolder(DATA / "cells/train", steps, is_valid_file=lambda it: it not in held), 16, True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, epochs=EPOCHS, steps_per_epoch=len(train))
    for _ in range(EPOCHS):
        for inputs, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    test = ImageFolder(DATA / "cells/test", timm.data.create_transform(**config))
    with torch.inference_mode():
        right = sum(int((model.eval()(inputs).argmax(1) == labels).sum()) for inputs, labels in DataLoader(test, 64))
    print(f"test accuracy: {right / len(test):.2%}")


def colour() -> None:
    seed = SEEDS[0]
    shutil.rmtree(DATA / "cells", ignore_errors=True)
    for part, split, most in (("trainval", "train", 40), ("test", "test", None)):
        found = list(cells(part))
        shuffled = [found[place] for place in np.random.default_rng(seed).permutation(len(found))]
        for kind in CELL_CLASSES:
            for name, _, photo, box in [cell for cell in shuffled if cell[1] == kind][:most]:
                write(photo.crop(box), DATA / "cells" / split / kind / f"{name}.png")
    scores = [ours("cells", CELL_SIDE, seed)[-1], accuracy(peer(timms, seed))]
    table(f"Test accuracy from 120 cells at {CELL_SIDE} pixels", [["fatwood", "timm"], scores])


def compare() -> None:
    clothes()
    if "FATWOOD_BCCD" in os.environ:
        colour()


if __name__ == "__main__":
    main(compare, [clothes, colour, timms])
