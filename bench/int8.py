"""`fatwood quantize` on published models, and its file on fatwood's engine, ONNX Runtime and OpenVINO.

The pictures are random crops of scikit-image's colour photos. The runtimes take turns as `steps.py` describes, with
a file that has every layer in int8.
"""

import json
from pathlib import Path
from typing import Any

from harness import FATWOOD, SCRATCH, THREADS, main, peer, run, table
from runtimes import measure

MODELS = {
    "resnet50": "hf:timm/resnet50.a1_in1k",
    "vit_base_patch16_224": "hf:google/vit-base-patch16-224",
    "mobilenetv3_small_100": "hf:timm/mobilenetv3_small_100.lamb_in1k",
}
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]
PICTURES = 200
CROPS = SCRATCH / "crops"


def crop() -> None:
    import numpy as np
    import skimage
    from PIL import Image

    random = np.random.default_rng(0)
    CROPS.mkdir()
    for number in range(PICTURES):
        photo = Image.open(Path(skimage.__file__).parent / "data" / random.choice(PHOTOS)).convert("RGB")
        left, top, right, bottom = random.uniform(0, 0.25, 4) * np.tile(photo.size, 2)
        photo.crop((left, top, photo.width - right, photo.height - bottom)).save(CROPS / f"{number}.jpg", quality=92)


def quantized(name: str, agreement: float) -> tuple[Path, Any]:
    """The file, and what the command says of it."""
    if not CROPS.exists():
        peer(crop)
    file = SCRATCH / f"{name}.{agreement}.onnx"
    flags = ["--data", CROPS, "--out", file, "--agreement", agreement, "--threads", THREADS, "--json"]
    done = run(FATWOOD, "quantize", "--model", MODELS[name], *flags)
    return file, json.loads(done.output) | {"seconds": done.seconds}


def accuracy() -> None:
    lines = [["Model", "--agreement", "Layers in floats", "Work in int8", "Same best class", "Cosine", "Seconds"]]
    for name in MODELS:
        for agreement in (0, 0.97):
            _, told = quantized(name, agreement)
            shares = [f"{told['share']:.0%}", f"{told['agreement']:.0%}", f"{told['similarity']:.4f}"]
            lines.append([name, str(agreement), str(len(told["left_in_floats"])), *shares, f"{told['seconds']:.0f}"])
    table(f"On the {PICTURES // 2} pictures that were not calibrated on", lines)


def speed() -> None:
    columns = ["fatwood", "ONNX Runtime", "OpenVINO", "native"]
    lines = [["Model", "Batch", *columns[:-1], "fatwood in f32", "Ratio", "Of peak"]]
    for name in MODELS:
        file, _ = quantized(name, 0)
        for batch in (1, 16):
            times = measure(name, batch, file, True, "int8")
            ratio = min(times["ONNX Runtime"], times["OpenVINO"]) / times["fatwood"]
            cells = [f"{times[column]:.2f}" for column in columns]
            lines.append([name, str(batch), *cells, f"{ratio:.2f}×", f"{times['peak'] / times['fatwood']:.0%}"])
    table("Milliseconds for each picture of 224×224, in int8", lines)


def compare() -> None:
    accuracy()
    speed()


if __name__ == "__main__":
    main(compare, [crop, accuracy, speed])
