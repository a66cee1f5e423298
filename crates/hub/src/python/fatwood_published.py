"""The preprocessing and class names that torchvision or timm states for the weights that a call loaded.

Only these libraries' own builders count. What another function does with their models cannot be known.
"""

from __future__ import annotations

import importlib
from typing import Any

Facts = dict[str, Any]


def preprocess(resize: Facts, crop: list[int], interpolation: str, mean: list[float], std: list[float]) -> Facts:
    """As fatwood's `Preprocess` is stored."""
    geometry = {"resize": resize, "filter": interpolation, "crop": crop, "rounding": "ties_to_even"}
    return {**geometry, "scale": 1 / 255, "mean": mean, "std": std}


def from_torchvision(entry: Any, call: Facts) -> Facts:
    models = importlib.import_module("torchvision.models")
    if entry.__name__ not in models.list_models():
        return {}
    versions, chosen = models.get_model_weights(entry.__name__), call["kwargs"].get("weights")
    if chosen is None and call["kwargs"].get("pretrained"):
        chosen = "IMAGENET1K_V1" if "IMAGENET1K_V1" in versions.__members__ else None
    if not isinstance(chosen, str):
        return {}
    weights = versions.verify(chosen)
    transforms, facts = weights.transforms(), {"labels": weights.meta.get("categories")}
    if type(transforms).__name__ == "ImageClassification":
        resize, crop = {"short_side": transforms.resize_size[0]}, transforms.crop_size * 2
        facts["preprocess"] = preprocess(resize, crop, transforms.interpolation.value, transforms.mean, transforms.std)
    return facts


def from_timm(model: Any, call: Facts) -> Facts:
    if not call["kwargs"].get("pretrained", call["args"] and call["args"][0]) or not hasattr(model, "pretrained_cfg"):
        return {}
    data, stated = importlib.import_module("timm.data"), model.pretrained_cfg
    facts: Facts = {}
    config = data.resolve_data_config(pretrained_cfg=stated)
    channels, *crop = config["input_size"]
    size = [int(side / config["crop_pct"]) for side in crop]
    if channels == 3 and (config["crop_mode"] == "squash" or config["crop_mode"] == "center" and crop[0] == crop[1]):
        resize = {"exact": size} if config["crop_mode"] == "squash" else {"short_side": size[0]}
        facts["preprocess"] = preprocess(resize, crop, config["interpolation"], config["mean"], config["std"])
    if getattr(model, "num_classes", None) == stated.get("num_classes"):
        if isinstance(stated.get("label_names"), list):
            facts["labels"] = stated["label_names"]
        elif subset := data.infer_imagenet_subset(stated):
            names = data.ImageNetInfo(subset)
            facts["labels"] = [names.index_to_description(index) for index in range(names.num_classes())]
    return facts


def published(model: Any, entry: Any, call: Facts) -> Facts:
    module, facts = getattr(entry, "__module__", None) or "", {}
    if module.startswith("torchvision.models."):
        facts = from_torchvision(entry, call)
    elif module.startswith("timm.models."):
        facts = from_timm(model, call)
    if "preprocess" in facts:
        wanted = [3, *facts["preprocess"]["crop"]]
        if [shape[1:] for shape in call["input_shapes"]] != [wanted]:
            shape = ",".join(map(str, [1, *wanted]))
            print(f"the weights' preprocessing is not stored, as it is for --input-shape {shape}")
            del facts["preprocess"]
    return facts
