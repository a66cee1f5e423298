"""How much of ONNX the engine has: ONNX's own operator cases, and exports of other people's architectures.

Each case is a folder with a model, its inputs and the wanted outputs, and goes through `fatwood run`. Nothing is timed.
A wrong result, on the engine or on rten, fails the script.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from harness import FATWOOD, SCRATCH, main, peer, table

CASES = SCRATCH / "cases"
RANDOM = ("bernoulli", "random", "multinomial", "training_dropout")

# A library, a name, the side of the picture, and whether PyTorch's newer exporter writes it.
ARCHITECTURES = [
    ("timm", "hrnet_w18_small", 64, False),
    ("torchvision", "squeezenet1_1", 96, True),
    ("torchvision", "googlenet", 96, False),
    ("torchvision", "inception_v3", 107, False),
    ("torchvision", "densenet121", 64, False),
    ("torchvision", "resnext50_32x4d", 64, False),
    ("torchvision", "regnet_y_400mf", 64, True),
    ("torchvision", "shufflenet_v2_x0_5", 64, False),
    ("torchvision", "mnasnet0_5", 64, False),
    ("torchvision", "swin_t", 64, False),
    ("torchvision", "lraspp_mobilenet_v3_large", 97, True),
    ("torchvision", "deeplabv3_mobilenet_v3_large", 97, False),
    ("torchvision", "fcn_resnet50", 65, False),
    ("timm", "ghostnet_050", 64, False),
    ("timm", "tf_mixnet_s", 67, False),
    ("timm", "rexnet_100", 64, False),
    ("timm", "resnest14d", 64, False),
    ("timm", "eca_resnet33ts", 64, False),
    ("timm", "dla34", 64, False),
    ("timm", "mobilevit_xxs", 64, False),
    ("timm", "edgenext_xx_small", 64, False),
    ("timm", "poolformer_s12", 64, False),
    ("timm", "convnextv2_atto", 64, True),
    ("timm", "pvt_v2_b0", 64, True),
    ("timm", "deit_tiny_distilled_patch16_224", 224, True),
    ("timm", "levit_128s", 224, False),
    ("timm", "xcit_nano_12_p16_224", 64, False),
    ("timm", "efficientvit_b0", 64, False),
    ("timm", "nf_regnet_b0", 64, False),
    ("timm", "mambaout_femto", 64, False),
]


def store(folder: Path, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
    import numpy as np

    np.savez(folder / "in.npz", **inputs)
    np.savez(folder / "want.npz", **outputs)


def make_operators() -> None:
    """The cases that are not expanded or random, and have only f32, i32, i64 and bool tensors."""
    import numpy as np
    import onnx
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases(None):
        inputs, outputs = case.data_sets[0]
        kinds = {getattr(array, "dtype", None) for array in [*inputs, *outputs]}
        is_plain = kinds <= set(map(np.dtype, ["float32", "int32", "int64", "bool"]))
        if is_plain and not any(word in case.name for word in ("_expanded", *RANDOM)):
            folder = CASES / "operators" / case.name
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, folder / "model.onnx")
            names = [[port.name for port in ports] for ports in (case.model.graph.input, case.model.graph.output)]
            store(folder, dict(zip(names[0], inputs, strict=True)), dict(zip(names[1], outputs, strict=True)))


def random_network(library: str, name: str, images: Any) -> Any:
    """With measured running statistics: with fresh ones, a random network's activations vanish or explode."""
    import timm
    import torch
    import torchvision

    if library == "timm":
        network = timm.create_model(name)
    else:
        is_segmenter = name in torchvision.models.list_models(torchvision.models.segmentation)
        options: dict[str, Any] = {"weights_backbone": None} if is_segmenter else {}
        options |= {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
        network = torchvision.models.get_model(name, **options)
    network.eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.1 * torch.randn_like(parameter) if parameter.ndim == 1 else 0
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
    network(torch.cat([images, torch.randn_like(images), torch.rand_like(images)]))
    return network.eval()


def make_architectures() -> None:
    import onnxruntime
    import torch

    for library, name, side, is_new in ARCHITECTURES:
        folder = CASES / "architectures" / name
        if (folder / "want.npz").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        images = torch.randn(2, 3, side, side)
        network = random_network(library, name, images)
        file = folder / "model.onnx"
        free = {} if is_new else {"dynamic_axes": {"x": {0: "batch"}}, "opset_version": 17}
        torch.onnx.export(network, (images,), file, input_names=["x"], dynamo=is_new, verbose=False, **free)
        session = onnxruntime.InferenceSession(file)
        inputs = {"x": images.numpy()}
        names = [port.name for port in session.get_outputs()]
        store(folder, inputs, dict(zip(names, session.run(None, inputs), strict=True)))


def verdict(folder: Path, *flags: str) -> str:
    import numpy as np

    out = SCRATCH / "out.npz"
    command = [FATWOOD, "run", "--model", folder / "model.onnx", folder / "in.npz", "--out", out, *flags]
    status = subprocess.run(list(map(str, command)), capture_output=True, check=False).returncode
    if status:
        return "refused" if status == 1 else "wrong"
    got = np.load(out)
    for name, wanted in np.load(folder / "want.npz").items():
        # A whole network's rounding errors go by its largest output.
        slack = 1e-3 * np.abs(wanted).max() if folder.parent.name == "architectures" else 1e-5
        is_alike = got[name].shape == wanted.shape and got[name].dtype == wanted.dtype
        if not is_alike or not np.allclose(got[name], wanted, rtol=1e-3, atol=slack, equal_nan=True):
            return "wrong"
    return "right"


def compare() -> None:
    peer(make_operators)
    peer(make_architectures)
    lines = [["Cases", "All", "Right on the engine", "Right on rten", "Refused", "Wrong"]]
    wrong = []
    for kind in ("operators", "architectures"):
        counts: Counter[str] = Counter()
        for folder in sorted((CASES / kind).iterdir()):
            outcome = verdict(folder, "--no-fallback")
            if outcome == "refused":
                outcome = verdict(folder).replace("right", "rten")
            counts[outcome] += 1
            wrong += [folder.name] * (outcome == "wrong")
        lines.append(
            [kind, *map(str, [counts.total(), *(counts[key] for key in ("right", "rten", "refused", "wrong"))])]
        )
    table("ONNX files through `fatwood run`", lines)
    if wrong:
        sys.exit(f"wrong: {', '.join(wrong)}")


if __name__ == "__main__":
    main(compare, [make_operators, make_architectures])
