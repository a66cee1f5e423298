"""Reading weights, downloading them and labelling one photo: fatwood beside PyTorch, timm and ONNX Runtime.

Every file is on disk, and in the page cache, before the clock starts.
"""

import hashlib
import os
import shutil
import statistics
import threading
from collections.abc import Callable, Iterable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness import FATWOOD, SCRATCH, THREADS, TIMER, Finished, in_turns, main, peer, run, seconds_per_call, table

MODEL = "timm/resnet18.a1_in1k"
PHOTO, BLOB, BLOB_MB = SCRATCH / "china.jpg", SCRATCH / "blob.bin", 512
PTH, SAFETENSORS, ONNX = SCRATCH / "resnet50.pth", SCRATCH / "resnet50.safetensors", SCRATCH / "resnet18.onnx"


def export() -> None:
    import timm
    import torch

    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), ONNX, input_names=["x"], dynamo=False)


def prepare() -> None:
    from importlib.resources import files

    import torch
    import torchvision
    from safetensors.torch import save_file

    state = torchvision.models.resnet50().state_dict()
    torch.save(state, PTH)
    save_file(state, SAFETENSORS)
    PHOTO.write_bytes(files("sklearn.datasets.images").joinpath("china.jpg").read_bytes())
    export()
    block = os.urandom(10**6)
    with BLOB.open("wb") as blob:
        blob.writelines(block for _ in range(BLOB_MB))
    os.sync()


def read(way: str) -> None:
    import torch
    from safetensors.torch import load_file

    torch.set_num_threads(THREADS)
    readers: dict[str, Callable[[], Any]] = {
        "torch.load": partial(torch.load, PTH),
        "torch.load, mmap": partial(torch.load, PTH, mmap=True),
        "safetensors": partial(load_file, SAFETENSORS),
    }
    print(seconds_per_call(lambda: sum(float(tensor.sum()) for tensor in readers[way]().values())))


def sha256() -> str:
    with BLOB.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_alone() -> None:
    print(seconds_per_call(sha256, 3))


def torch_download(url: str, prefix: str) -> None:
    import torch

    def download() -> None:
        torch.hub.download_url_to_file(url, str(SCRATCH / "fetched"), hash_prefix=prefix, progress=False)
        (SCRATCH / "fetched").unlink()

    print(seconds_per_call(download, 3))


def session(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(ONNX, options)


def probabilities(runner: Any, image: Any) -> Any:
    import numpy as np
    from PIL import Image

    mean, std = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)
    width, height = (235 * side // min(image.size) for side in image.size)
    left, upper = round((width - 224) / 2), round((height - 224) / 2)
    crop = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, upper, left + 224, upper + 224))
    pixels = (np.asarray(crop, np.float32) / 255 - mean) / std
    odds = np.exp(runner.run(None, {"x": pixels.transpose(2, 0, 1)[None]})[0][0])
    return odds / odds.sum()


def label(images: Iterable[Any]) -> None:
    runner = session(THREADS)
    for image in images:
        probs = probabilities(runner, image)
        top = (-probs).argsort()[:5]
        print(top.tolist(), probs[top].tolist())


def with_onnxruntime() -> None:
    from PIL import Image, ImageOps

    label([ImageOps.exif_transpose(Image.open(PHOTO)).convert("RGB")])


def with_timm() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    import timm
    import torch
    from PIL import Image, ImageOps

    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        top = model(transform(ImageOps.exif_transpose(Image.open(PHOTO)).convert("RGB"))[None])[0].softmax(0).topk(5)
    print([timm.data.ImageNetInfo().index_to_description(i) for i in top.indices.tolist()], top.values.tolist())


class Blob(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(BLOB.stat().st_size))
        self.end_headers()
        with BLOB.open("rb") as file:
            self.connection.sendfile(file)

    def log_message(self, format: str, *args: object) -> None:
        pass


def reported(contenders: dict[str, tuple[Any, ...]]) -> dict[str, float]:
    """The seconds that each child prints, given a way to start it and its arguments."""

    def seconds(start: Callable[..., Finished], *args: object) -> float:
        return float(start(*args).output)

    return in_turns({name: partial(seconds, *call) for name, call in contenders.items()}, 3)


def compare() -> None:
    peer(prepare)

    ways = {way: (peer, read, way) for way in ("torch.load", "torch.load, mmap", "safetensors")}
    times = reported({"fatwood": (run, TIMER, "read", PTH, THREADS), **ways})
    rows = [[name, f"{1e3 * seconds:.1f}", f"{seconds / times['fatwood']:.2f}×"] for name, seconds in times.items()]
    table(f"Open a {PTH.stat().st_size / 1e6:.0f} MB .pth and sum every tensor", [["", "ms", "Over fatwood"], *rows])

    with ThreadingHTTPServer(("127.0.0.1", 0), Blob) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, prefix = f"http://127.0.0.1:{server.server_port}/blob.bin", sha256()[:8]
        times = reported({
            "fatwood": (run, TIMER, "download", url, prefix, SCRATCH / "hub"),
            "torch.hub": (peer, torch_download, url, prefix),
            "SHA-256 alone (OpenSSL)": (peer, hash_alone),
        })  # fmt: skip
        server.shutdown()
    bare = times["SHA-256 alone (OpenSSL)"]
    rows = [[name, f"{BLOB_MB / seconds:.0f}", f"{bare / seconds:.0%}"] for name, seconds in times.items()]
    table(f"Download and hash {BLOB_MB} MB from loopback", [["", "MB/s", "Of SHA-256 alone"], *rows])
    BLOB.unlink()
    shutil.rmtree(SCRATCH / "hub")

    jobs: dict[str, Callable[[], Finished]] = {
        "fatwood": partial(run, FATWOOD, "predict", "--model", f"hf:{MODEL}", "--threads", THREADS, PHOTO),
        "ONNX Runtime": partial(peer, with_onnxruntime),
        "timm": partial(peer, with_timm),
    }
    _warm_up, *rounds = [{name: job() for name, job in jobs.items()} for _ in range(6)]
    times = {name: statistics.median(done[name].seconds for done in rounds) for name in jobs}
    peaks = {name: max(done[name].peak_mib for done in rounds) for name in jobs}
    rows = [
        [name, f"{times[name]:.3f}", f"{peaks[name]:.0f}", f"{times[name] / times['fatwood']:.1f}×"] for name in jobs
    ]
    table("Whole process: label one photo with resnet18", [["", "Seconds", "Peak MiB", "Over fatwood"], *rows])


if __name__ == "__main__":
    main(compare, [prepare, read, hash_alone, torch_download, with_onnxruntime, with_timm])
