"""DETR beside transformers, ONNX Runtime and OpenVINO: its boxes on photos, and the time of the network in f32.

The runtimes get PyTorch's export for the one shape that is timed. Each contender runs in a fresh process, in turns.
"""

import json
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import FATWOOD, SCRATCH, THREADS, in_turns, main, peer, run, table

MODEL = "facebook/detr-resnet-50"
PHOTOS = ["astronaut", "chelsea", "coffee", "rocket"]
SHAPE = (1, 3, 800, 1066)
FOLDER = SCRATCH / "detect"
FILE = FOLDER / "detr.onnx"
INPUT = FOLDER / "input.npy"
REPEATS = 5
ROUNDS = 3


def prepare() -> None:
    """Writes the photos and crops of them, transformers' boxes in each, and the export."""
    import numpy as np
    import skimage.data
    import torch
    import transformers
    from PIL import Image

    model = transformers.DetrForObjectDetection.from_pretrained(MODEL).eval().requires_grad_(False)
    processor = transformers.DetrImageProcessor.from_pretrained(MODEL)
    photos = {name: getattr(skimage.data, name)() for name in PHOTOS}
    photos |= {"tall": photos["astronaut"][:, 60:330], "wide": photos["coffee"][20:230]}
    expected = {}
    for name, pixels in photos.items():
        Image.fromarray(pixels).save(FOLDER / f"{name}.png")
        outputs = model(**processor(Image.fromarray(pixels), return_tensors="pt"))
        [found] = processor.post_process_object_detection(outputs, target_sizes=[pixels.shape[:2]])
        order = found["scores"].argsort(descending=True)
        expected[name] = {key: values[order].tolist() for key, values in found.items()}
    (FOLDER / "expected.json").write_text(json.dumps(expected))

    class Boxes(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.detr = model

        def forward(self, pixels: Any) -> Any:
            outputs = self.detr(pixels)
            return outputs.logits, outputs.pred_boxes

    pixels = torch.randn(SHAPE)
    np.save(INPUT, pixels.numpy())
    torch.onnx.export(Boxes().eval(), (pixels,), FILE, input_names=["x"], opset_version=20, dynamo=False)


def report(call: Callable[[], object]) -> None:
    timings = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        call()
        timings.append(time.perf_counter() - began)
    print(f"time: {1e3 * statistics.median(timings[1:])} ms")


def with_onnxruntime() -> None:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(FILE, options, ["CPUExecutionProvider"])
    report(partial(session.run, None, {"x": np.load(INPUT)}))


def with_openvino() -> None:
    import numpy as np
    import openvino

    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(FILE, "CPU", config).create_infer_request()
    report(partial(request.infer, [np.load(INPUT)], share_inputs=True, share_outputs=True))


def agreement() -> None:
    lines = [["Photo", "Size", "Boxes", "Largest error of a probability", "Of an edge, in pixels"]]
    expected = json.loads((FOLDER / "expected.json").read_text())
    files = [FOLDER / f"{name}.png" for name in expected]
    answers = run(FATWOOD, "predict", "--model", f"hf:{MODEL}", "--json", *files).output.splitlines()
    for (name, theirs), answer in zip(expected.items(), map(json.loads, answers), strict=True):
        ours = answer["boxes"]
        assert [box["index"] for box in ours] == theirs["labels"], name
        probs = [abs(box["prob"] - prob) for box, prob in zip(ours, theirs["scores"], strict=True)]
        pairs = zip(ours, theirs["boxes"], strict=True)
        edges = [abs(own - other) for box, edges in pairs for own, other in zip(box["box"], edges, strict=True)]
        errors = [f"{max(errors, default=0):.1e}" for errors in (probs, edges)]
        lines.append([name, f"{answer['height']}×{answer['width']}", str(len(ours)), *errors])
    table("DETR's boxes against transformers'", lines)


def speed() -> None:
    ours = ["run", "--model", f"hf:{MODEL}", INPUT, "--out", FOLDER / "output.npz", "--repeat", REPEATS]
    jobs = {
        "fatwood": partial(run, FATWOOD, *ours, "--threads", THREADS),
        "ONNX Runtime": partial(peer, with_onnxruntime),
        "OpenVINO": partial(peer, with_openvino),
    }
    memory = {}

    def measure(name: str) -> float:
        done = jobs[name]()
        memory[name] = done.peak_mib
        return float(re.findall(r"time: ([\d.]+) ms", done.output)[-1])

    times = in_turns({name: partial(measure, name) for name in jobs}, ROUNDS)
    rows = [[name, f"{ms:.0f}", f"{ms / times['fatwood']:.2f}×", f"{memory[name]:.0f}"] for name, ms in times.items()]
    table(f"DETR on a picture of {SHAPE[2]}×{SHAPE[3]}", [["", "Milliseconds", "Ratio", "Peak MiB"], *rows])


def compare() -> None:
    if not FILE.exists():
        FOLDER.mkdir(exist_ok=True)
        peer(prepare)
    agreement()
    speed()


if __name__ == "__main__":
    main(compare, [prepare, with_onnxruntime, with_openvino])
