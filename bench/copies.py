"""Finding copies: how many are found, what that does to the validation score, and how the time grows.

The cells are cut from BCCD (https://github.com/Shenggan/BCCD_Dataset, MIT), whose folder with `Annotations`,
`ImageSets` and `JPEGImages` FATWOOD_BCCD names. Without it only the times are measured.
"""

import io
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from harness import FATWOOD, SCRATCH, THREADS, main, run, table
from PIL import Image, ImageEnhance

CELLS = SCRATCH / "cells"
CLASSES = ["Platelets", "RBC", "WBC"]
FROZEN = f"--model hf:timm/resnet18.a1_in1k --image-size 32 --freeze backbone --threads {THREADS} --overwrite"
Box = tuple[int, int, int, int]
random = np.random.default_rng(1)


def cells(part: str) -> Iterator[tuple[str, str, Image.Image, Box]]:
    """The name, class, photo and box of each cell in `trainval` or `test`."""
    root = Path(os.environ["FATWOOD_BCCD"])
    for name in (root / "ImageSets/Main" / f"{part}.txt").read_text().split():
        photo = Image.open(root / "JPEGImages" / f"{name}.jpg").convert("RGB")
        for number, cell in enumerate(ElementTree.parse(root / "Annotations" / f"{name}.xml").findall("object")):
            x0, y0, x1, y1 = (int(cell.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax"))
            if x0 < x1 and y0 < y1:
                yield f"{name}-{number}", cell.findtext("name", ""), photo, (x0, y0, x1, y1)


def saved(picture: Image.Image) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(50, 91)))
    return Image.open(file)


def scaled(picture: Image.Image) -> Image.Image:
    factor = random.uniform(0.5, 1.5)
    return picture.resize((round(picture.width * factor), round(picture.height * factor)))


def moved(photo: Image.Image, box: Box) -> Image.Image:
    """As in the next frame: the box lies up to 4 pixels further each way, within the photo."""
    x, y = (int(np.clip(random.integers(-4, 5), -box[axis], photo.size[axis] - box[axis + 2])) for axis in (0, 1))
    return photo.crop((box[0] + x, box[1] + y, box[2] + x, box[3] + y))


def trimmed(picture: Image.Image) -> Image.Image:
    x, y = picture.width // 20, picture.height // 20
    return picture.crop((x, y, picture.width - x, picture.height - y))


KINDS: dict[str, Callable[[Image.Image, Box], Image.Image]] = {
    "saved again": lambda photo, box: saved(photo.crop(box)),
    "resized": lambda photo, box: scaled(photo.crop(box)),
    "moved": moved,
    "trimmed": lambda photo, box: trimmed(photo.crop(box)),
    "relit": lambda photo, box: ImageEnhance.Brightness(photo.crop(box)).enhance(random.uniform(0.9, 1.1)),
    "moved, resized and saved": lambda photo, box: saved(scaled(moved(photo, box))),
}


def write(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, compress_level=1)


def found() -> None:
    """All cells, with a copy of every fifth."""
    planted = {}
    originals = set()
    for number, (name, label, photo, box) in enumerate([*cells("trainval"), *cells("test")]):
        write(photo.crop(box), CELLS / "all" / label / f"{name}.png")
        originals.add(name)
        if number % 5 == 0:
            planted[name] = kind = list(KINDS)[number // 5 % len(KINDS)]
            write(KINDS[kind](photo, box), CELLS / "all" / label / f"{name}+.png")
    groups = json.loads(run(FATWOOD, "data", "info", CELLS / "all", "--json").output)["copies"]
    stems = [{Path(sample["name"]).stem for sample in group["samples"]} for group in groups]
    hits = Counter(planted[name] for group in stems for name in group if f"{name}+" in group)
    others = originals - planted.keys()
    rows = [(kind, hits[kind], count) for kind, count in Counter(planted.values()).items()]
    rows += [("all copies", hits.total(), len(planted))]
    rows += [("other cells", sum(len(group & others) for group in stems), len(others))]
    lines = [[kind, str(count), f"{hit / count:.2%}"] for kind, hit, count in rows]
    table("Planted copies among BCCD's cells", [["Kind", "Cells", "Flagged"], *lines])


def honest() -> None:
    """Three copies of each of 1,000 cells. Then a fifth of all labels are redrawn, and can only be learnt by heart."""
    rows = [["Labels", "--copies", "Validation, by seed", "Test"]]
    for redrawn, seeds in ((0.0, 1), (0.2, 3)):
        data = CELLS / f"redrawn-{redrawn}"
        for part, split, copies in (("trainval", "train", 3), ("test", "test", 0)):
            chosen = list(cells(part))
            for place in random.permutation(len(chosen))[:1000]:
                name, label, photo, box = chosen[place]
                folder = data / split / (random.choice(CLASSES) if random.random() < redrawn else label)
                write(photo.crop(box), folder / f"{name}.png")
                for number, kind in enumerate(random.choice(list(KINDS), copies)):
                    write(KINDS[kind](photo, box), folder / f"{name}+{number}.png")
        for mode in ("ignore", "together"):
            job = [FATWOOD, "train", *FROZEN.split(), "--data", data, "--out", CELLS / "run", "--copies", mode]
            scores = [re.findall(r"accuracy: ([\d.]+%)", run(*job, "--seed", seed).output) for seed in range(seeds)]
            rows.append([f"{redrawn:.0%} redrawn", mode, *(", ".join(column) for column in zip(*scores, strict=True))])
    table("A frozen ResNet-18 on cells with copies", rows)


def times() -> None:
    """Arrays, so that the search is timed and not a decoder."""
    run(FATWOOD, "data", "export", "fashion-mnist", "--out", SCRATCH / "clothes.npz")
    clothes = np.load(SCRATCH / "clothes.npz")["images"]
    turned = np.concatenate([np.rot90(clothes, turns, (1, 2)) for turns in range(4)])
    noise = random.integers(0, 4, (200_000, 28, 28), np.uint8)
    rows = [["Pictures", "Count", "Seconds", "In groups"]]
    for name, images in [
        ("Fashion-MNIST, in four turns", turned[:50_000]),
        ("", turned[:200_000]),
        ("One picture, with noise", clothes[0] // 2 + noise[:50_000]),
        ("", clothes[0] // 2 + noise),
    ]:
        np.savez(SCRATCH / "many.npz", images=images, labels=np.zeros(len(images), np.int64))
        done = run(FATWOOD, "data", "info", SCRATCH / "many.npz")
        grouped = re.findall(r"copies: (\d+ samples in \d+)", done.output)
        rows.append([name, f"{len(images):,}", f"{done.seconds:.1f}", *(grouped or ["none"])])
    table("`data info`, whole process", rows)


def compare() -> None:
    if "FATWOOD_BCCD" in os.environ:
        shutil.rmtree(CELLS, ignore_errors=True)
        found()
        honest()
    times()


if __name__ == "__main__":
    main(compare, [found, honest, times])
