"""Dense flow on real pairs whose motion is known: fatwood beside the three presets of OpenCV's DIS.

The pairs are Middlebury's stereo pairs `motorcycle` (from scikit-image) and `aloe`, and Oxford's `graf` 1 and 3, whose
homography is known. The last two are in OpenCV's samples, which Debian has as `opencv-doc`; OPENCV_SAMPLES names
another folder. Both sides get the same grey frames, and only the call is timed.
"""

import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from harness import PLAIN, SCRATCH, THREADS, TIMER, in_turns, main, run, seconds_per_call, table

SAMPLES = Path(os.environ.get("OPENCV_SAMPLES", "/usr/share/doc/opencv-doc/examples/data"))
PRESETS = {"ultrafast": 0, "fast": 1, "medium": 2}
QUALITIES = ["quick", "careful", "fine"]
Pair = tuple[np.ndarray, np.ndarray]  # 2,H,W bytes, and the true H,W,2, which is not finite where it is unknown


def grey(*names: str) -> np.ndarray:
    return np.stack([np.asarray(cv2.imread(str(SAMPLES / name), cv2.IMREAD_GRAYSCALE)) for name in names])


def sideways(disparity: np.ndarray) -> np.ndarray:
    return np.dstack([-disparity, np.zeros_like(disparity)])


def pairs() -> dict[str, Pair]:
    *photos, disparity = skimage.data.stereo_motorcycle()
    motorcycle = np.stack([cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in photos])
    found = {"motorcycle": (motorcycle, sideways(disparity))}
    if not SAMPLES.is_dir():
        print(f"aloe and graf are left out, as there is no {SAMPLES}")
        return found
    disparity = grey("aloeGT.png")[0]
    found["aloe"] = (grey("aloeL.jpg", "aloeR.jpg"), sideways(np.where(disparity > 0, disparity, np.nan)))
    graf = grey("graf1.png", "graf3.png")
    storage = cv2.FileStorage(str(SAMPLES / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    places = np.dstack(np.indices(graf.shape[1:], np.float32)[::-1])
    moved = cv2.perspectiveTransform(places, storage.getNode("H13").mat())
    in_view = ((moved >= 0) & (moved <= places[-1, -1])).all(2, keepdims=True)
    return found | {"graf": (graf, np.where(in_view, moved - places, np.nan))}


def measure(frames: np.ndarray, truth: np.ndarray) -> dict[str, str]:
    flows: dict[str, np.ndarray] = {}
    pair, out = SCRATCH / "pair.npy", SCRATCH / "flow.npy"
    np.save(pair, frames[..., None])

    def theirs(preset: str) -> float:
        search = cv2.DISOpticalFlow.create(PRESETS[preset])
        call = partial(search.calc, frames[0], frames[1], None)  # type: ignore[arg-type,unused-ignore]
        flows[f"OpenCV {preset}"] = call()
        return seconds_per_call(call, 3)

    def ours(quality: str) -> float:
        seconds = float(run(TIMER, "flow", pair, quality, out).output)
        flows[f"fatwood {quality}"] = np.load(out)
        return seconds

    peers = {f"OpenCV {preset}": partial(theirs, preset) for preset in PRESETS}
    times = in_turns({**peers, **{f"fatwood {name}": partial(ours, name) for name in QUALITIES}}, 1)
    known = np.isfinite(truth).all(2)
    errors = {name: np.linalg.norm(flow[known] - truth[known], axis=1).mean() for name, flow in flows.items()}
    return {name: f"{errors[name]:.2f} in {1000 * seconds:.1f} ms" for name, seconds in times.items()}


def compare() -> None:
    cv2.setNumThreads(THREADS)
    PLAIN["RAYON_NUM_THREADS"] = str(THREADS)
    columns = {name: measure(*pair) for name, pair in pairs().items()}
    rows = [[method, *(column[method] for column in columns.values())] for method in columns["motorcycle"]]
    table("Mean end-point error in pixels, and the time of one pair", [["", *columns], *rows])


if __name__ == "__main__":
    main(compare, [])
