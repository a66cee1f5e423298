"""Reading and preparing data, beside NumPy, PyTorch and torchvision. Files are in the page cache."""

import gzip
import sys
from functools import partial
from pathlib import Path
from typing import Any

from harness import SCRATCH, THREADS, TIMER, in_turns, main, peer, run, seconds_per_call, table

ARCHIVES, PHOTOS, COUNT = Path("/usr/share/datasets/fashion-mnist"), SCRATCH / "jpegs", 512


def prepare() -> None:
    """Crops of scikit-learn's two photographs."""
    import numpy as np
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photos, corners = load_sample_images().images, np.random.default_rng(0).integers((52, 140), size=(COUNT, 2))
    for index, (top, left) in enumerate(corners):
        folder = PHOTOS / str(index % 2)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[index % 2][top:, left:][:375, :500]).save(folder / f"{index}.jpg", quality=90)


def inflate() -> list[Any]:
    import numpy as np

    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress((ARCHIVES / f"train-{name}-ubyte.gz").read_bytes()), "u1", offset=header)

    return [read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)]


def load(_: str) -> None:
    print(seconds_per_call(inflate, 5))


def normalize(dtype: str, library: str) -> None:
    x, eps = inflate()[0].astype(dtype), sys.float_info.epsilon

    def with_numpy() -> object:
        return (x - x.mean((1, 2), keepdims=True)) / (x.std((1, 2), keepdims=True) + eps)

    def with_torch() -> object:
        values = torch.from_numpy(x).float()
        return (values - values.mean((1, 2), True)).div_(values.std((1, 2), correction=0, keepdim=True) + eps)

    if library == "PyTorch":
        import torch
    print(seconds_per_call(with_numpy if library == "NumPy" else with_torch, 5))


def folder(decoder: str) -> None:
    import torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, io
    from torchvision.transforms import v2

    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    steps = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), *floats])
    photos = datasets.ImageFolder(
        PHOTOS, steps, loader=datasets.folder.pil_loader if decoder == "PIL" else io.decode_image
    )
    loader = DataLoader(photos, 16, shuffle=True, num_workers=THREADS, persistent_workers=True)
    print(seconds_per_call(lambda: sum(len(labels) for _, labels in loader), 3))


def compare() -> None:
    def seconds(start: Any, *args: object) -> float:
        return float(start(*args).output)

    peer(prepare)
    rows = [["Job", "fatwood, ms", "Fastest peer, ms", "Ratio"]]
    jobs: list[tuple[str, str, Path, list[Any], list[str]]] = [
        ("60,000 images, gz to array", "load", ARCHIVES, [load], ["NumPy"]),
        ("Normalize each, from u8", "u8", ARCHIVES, [normalize, "u1"], ["NumPy", "PyTorch"]),
        ("Normalize each, from f32", "f32", ARCHIVES, [normalize, "f4"], ["NumPy", "PyTorch"]),
        (f"{COUNT} JPEGs of 500×375 to batches of 224", "folder", PHOTOS, [folder], ["PIL", "torchvision"]),
    ]
    for title, row, path, job, peers in jobs:
        contenders = {name: partial(seconds, peer, *job, name) for name in peers}
        times = in_turns({"fatwood": partial(seconds, run, TIMER, "data", row, path, THREADS), **contenders}, 3)
        ours, best = times.pop("fatwood"), min(times, key=lambda name: times[name])
        rows.append([title, f"{1e3 * ours:.0f}", f"{1e3 * times[best]:.0f} ({best})", f"{times[best] / ours:.1f}×"])
    table(f"Data, {THREADS} threads", rows)


if __name__ == "__main__":
    main(compare, [prepare, load, normalize, folder])
