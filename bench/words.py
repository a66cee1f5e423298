"""Labelling in words beside transformers' pipeline, and a search among 100,000 stored pictures.

SigLIP labels 64 JPEG photos of 500 by 375 pixels with 10 labels, in f32. The search uses a model that is quick but has
SigLIP's 768 features, as only the store is to be timed. Files and weights are in the system's cache.
"""

import os
import shutil
import statistics
import time

from harness import FATWOOD, PLAIN, SCRATCH, THREADS, main, peer, run, table

MODEL = "google/siglip-base-patch16-224"
LABELS = ["a temple", "a flower", "a lake", "trees", "a roof", "a dog", "a car", "a person", "the sky", "food"]
PHOTOS, MANY, QUICK = SCRATCH / "words-photos", SCRATCH / "words-many", SCRATCH / "words-model"
COUNT, STORED = 64, 100_000
BATCHES = os.environ.get("FATWOOD_BENCH_BATCHES", "8 32 64").split()


def draw(number: int, seed: int) -> None:
    import numpy as np
    from PIL import Image

    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(MANY / f"{number // 1000}" / f"IMG_{number:06}.bmp")


def prepare() -> None:
    import transformers
    from huggingface_hub import snapshot_download
    from PIL import Image
    from sklearn.datasets import load_sample_images

    snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.model"])
    PHOTOS.mkdir(exist_ok=True)
    photos = load_sample_images().images
    for index in range(COUNT):
        top, left = index % 50, 2 * index
        Image.fromarray(photos[index % 2][top : top + 375, left : left + 500]).save(PHOTOS / f"{index}.jpg", quality=90)
    size = {"num_hidden_layers": 1, "intermediate_size": 64, "image_size": 16, "initializer_range": 0.1}
    transformers.ViTModel(transformers.ViTConfig(**size), add_pooling_layer=False).save_pretrained(QUICK)
    transformers.ViTImageProcessor(size=16).save_pretrained(QUICK)
    shutil.rmtree(MANY, ignore_errors=True)
    for number in range(STORED):
        (MANY / f"{number // 1000}").mkdir(parents=True, exist_ok=True)
        draw(number, number)


def change() -> None:
    """Removes 100 pictures, changes 100 and adds 100."""
    for folder in range(100):
        (MANY / f"{folder}" / f"IMG_{1000 * folder + 1:06}.bmp").rename(MANY / f"{folder}" / "moved.bmp")
        draw(1000 * folder + 2, STORED + folder)


def pipeline(batch: str) -> None:
    """Prints the seconds of the labelling alone, after one photo to warm up."""
    import transformers

    model = transformers.pipeline("zero-shot-image-classification", MODEL, device="cpu")
    files = [str(PHOTOS / f"{index}.jpg") for index in range(COUNT)]
    model(files[0], LABELS[:1])
    began = time.perf_counter()
    model(files, LABELS, batch_size=int(batch))
    print(time.perf_counter() - began)


def labelling() -> None:
    (SCRATCH / "labels.txt").write_text("\n".join(LABELS))
    flags = ["--model", f"hf:{MODEL}", "--labels", SCRATCH / "labels.txt", "--threads", THREADS]
    rows = [["Program", "Whole process, s", "Labelling alone, s", "Peak MiB"]]
    for batch in BATCHES:
        ours = run(FATWOOD, "predict", *flags, PHOTOS, "--json")
        rows.append(["fatwood", f"{ours.seconds:.1f}", "", f"{ours.peak_mib:.0f}"])
        theirs = peer(pipeline, batch)
        figures = [f"{theirs.seconds:.1f}", f"{float(theirs.output):.1f}", f"{theirs.peak_mib:.0f}"]
        rows.append([f"pipeline, batches of {batch}", *figures])
    table(f"{COUNT} photos and {len(LABELS)} labels", rows)


def searching() -> None:
    def search(store: str, *flags: object) -> tuple[str, float]:
        PLAIN["FATWOOD_SEARCH_DIR"] = str(SCRATCH / "words-stores" / store)
        done = run(FATWOOD, "search", "--model", QUICK, "--like", MANY / "0/IMG_000000.bmp", MANY, *flags)
        return done.output, done.seconds

    shutil.rmtree(SCRATCH / "words-stores", ignore_errors=True)
    rows = [["Search", "Whole process, s"], ["The first", f"{search('kept')[1]:.2f}"]]
    for name, flags in (("The best 20, median of 5", []), ("All as JSON, median of 5", ["--json"])):
        rows.append([name, f"{statistics.median(search('kept', *flags)[1] for _ in range(5)):.2f}"])
    peer(change)
    hits, seconds = search("kept", "--json")
    assert hits == search("fresh", "--json")[0], "a fresh store gives other hits"
    table(f"{STORED:,} stored pictures", [*rows, ["With 100 added, changed and removed each", f"{seconds:.2f}"]])


def compare() -> None:
    peer(prepare)
    labelling()
    searching()


if __name__ == "__main__":
    main(compare, [prepare, change, pipeline, labelling, searching])
